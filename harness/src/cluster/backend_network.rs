//! A place beside one of our clusters for containers that its nodes must reach.

use std::net::IpAddr;

use super::Docker;
use super::home::ClusterFolder;
use crate::error::Result;

const LABEL: &str = "plugfest.test/cluster";
/// In the cluster's directory, once there may be such containers: how to reach their engine.
const MARKER: &str = "has-containers";

pub struct BackendNetwork {
    /// Of this machine: where the containers' ports are to be published.
    pub address: IpAddr,
    /// With this, a container goes when the cluster does, even after a killed run.
    pub label: (String, String),
}

impl BackendNetwork {
    pub(super) fn new(home: &ClusterFolder, address: IpAddr) -> Result<Self> {
        home.write_json(MARKER, &Docker::find_for("a backend")?)?;
        let label = (LABEL.to_owned(), home.record.mark());
        Ok(Self { address, label })
    }

    pub(super) fn clear(home: &ClusterFolder) -> Result {
        if !home.has(MARKER) {
            return Ok(());
        }
        // A keeper lacks the caller's variables. The file of 0.1.0 is empty.
        let docker = home.read_json(MARKER);
        let docker: Docker = docker.or_else(|_| Docker::find_for("removing a backend"))?;
        docker.remove_containers(&format!("{LABEL}={}", home.record.mark()))
    }
}

//! A place beside one of our clusters for containers that its nodes must reach.

use std::net::IpAddr;

use super::docker::Docker;
use super::folder::ClusterFolder;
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
    pub(super) fn new(folder: &ClusterFolder, address: IpAddr) -> Result<Self> {
        folder.write_json(MARKER, &Docker::find_for("a backend")?)?;
        let label = (LABEL.to_owned(), folder.record.mark());
        Ok(Self { address, label })
    }

    pub(super) fn clear(folder: &ClusterFolder) -> Result {
        if !folder.has(MARKER) {
            return Ok(());
        }
        // A keeper lacks the caller's variables. The file of 0.1.0 is empty.
        let docker = folder.read_json(MARKER);
        let docker: Docker = docker.or_else(|_| Docker::find_for("removing a backend"))?;
        docker.remove_containers(&format!("{LABEL}={}", folder.record.mark()))
    }
}

//! A place beside one of our clusters for containers that its nodes must reach.

use std::net::IpAddr;

use super::Docker;
use super::home::Home;
use crate::error::Result;
use crate::system::write_private;

const LABEL: &str = "plugfest.test/cluster";
/// In the cluster's directory, once there may be such containers.
const MARKER: &str = "has-containers";

pub struct Berth {
    /// Of this machine: where the containers' ports are to be published.
    pub address: IpAddr,
    /// With this, a container goes when the cluster does, even after a killed run.
    pub label: (String, String),
}

impl Berth {
    pub(super) fn new(home: &Home, address: IpAddr) -> Result<Self> {
        write_private(&home.path.join(MARKER), "")?;
        let label = (LABEL.to_owned(), home.record()?.mark());
        Ok(Self { address, label })
    }

    pub(super) fn clear(home: &Home) -> Result {
        if !home.path.join(MARKER).exists() {
            return Ok(());
        }
        let docker = Docker::find_for("removing a backend")?;
        let filter = format!("--filter=label={LABEL}={}", home.record()?.mark());
        let ids = docker.run(&["ps", "--all", "--quiet", &filter])?;
        (ids.lines()).try_for_each(|id| docker.run(&["rm", "--force", "--volumes", id]).map(drop))
    }
}

//! The driver's own processes, however they run.

use futures::future::join_all;

use super::endpoint::Endpoint;
use super::pods::Pods;
use super::programs::{Programs, SIDECARS};
use crate::error::{Error, Result};
use crate::excerpt;
use crate::probe::Request;
use crate::probed_cluster::ProbedCluster;
use crate::scenario::Process;

pub enum Plugins {
    Programs(Programs),
    Pods(Box<Pods>),
    /// Nothing says where they are.
    Unknown,
}

fn unknown() -> Error {
    let why = "nothing says where they are";
    Error::failed("reach the driver's processes", why)
}

impl Plugins {
    pub fn endpoint(&self, probed: &ProbedCluster, process: Process) -> Result<Endpoint> {
        match self {
            Self::Programs(it) => Ok(it.endpoint(probed, process)),
            Self::Pods(it) => it.endpoint(probed, process),
            Self::Unknown => Err(unknown()),
        }
    }

    pub async fn kill(&self, probed: &ProbedCluster, process: Process) -> Result {
        match self {
            Self::Programs(it) => it.kill(probed, process).await,
            Self::Pods(it) => it.kill(probed, process).await,
            Self::Unknown => Err(unknown()),
        }
    }

    /// Returns once it answers again.
    pub async fn revive(&self, probed: &ProbedCluster, process: Process) -> Result {
        match self {
            Self::Programs(it) => it.revive(probed, process).await,
            Self::Pods(it) => it.revive(probed, process).await,
            Self::Unknown => Err(unknown()),
        }
    }

    /// Each with a name for its file.
    pub async fn logs(&self, probed: &ProbedCluster) -> Vec<(String, String)> {
        match self {
            Self::Programs(programs) => {
                let own = programs
                    .processes()
                    .map(|it| (it.to_string(), it.node, programs.log(it)));
                let sidecars = (SIDECARS.to_owned(), 1, Request::Log(SIDECARS.to_owned()));
                let log = async |(name, node, request)| {
                    let log = excerpt::fetched(probed.probe(node).ask(request)).await;
                    (name, log)
                };
                join_all(own.chain([sidecars]).map(log)).await
            }
            Self::Pods(it) => it.logs(probed).await,
            Self::Unknown => Vec::new(),
        }
    }
}

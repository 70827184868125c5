//! The driver's own processes, however they run.

use futures::future::join_all;

use super::errands::Endpoint;
use super::pods::Pods;
use super::programs::{Programs, SIDECARS};
use crate::error::{Error, Result};
use crate::excerpt;
use crate::probe::Request;
use crate::scenario::Process;
use crate::stage::Stage;

pub enum Plugins {
    Programs(Programs),
    Pods(Box<Pods>),
    /// Nothing says where they are.
    Unknown,
}

fn unknown() -> Error {
    Error::Reported("the driver's processes are not known".to_owned())
}

impl Plugins {
    pub fn endpoint(&self, stage: &Stage, process: Process) -> Result<Endpoint> {
        match self {
            Self::Programs(it) => Ok(it.endpoint(stage, process)),
            Self::Pods(it) => it.endpoint(stage, process),
            Self::Unknown => Err(unknown()),
        }
    }

    pub async fn kill(&self, stage: &Stage, process: Process) -> Result {
        match self {
            Self::Programs(it) => it.kill(stage, process).await,
            Self::Pods(it) => it.kill(stage, process).await,
            Self::Unknown => Err(unknown()),
        }
    }

    /// Returns once it answers again.
    pub async fn revive(&self, stage: &Stage, process: Process) -> Result {
        match self {
            Self::Programs(it) => it.revive(stage, process).await,
            Self::Pods(it) => it.revive(stage, process).await,
            Self::Unknown => Err(unknown()),
        }
    }

    /// Each with a name for its file.
    pub async fn logs(&self, stage: &Stage) -> Vec<(String, String)> {
        match self {
            Self::Programs(programs) => {
                let own = programs
                    .processes()
                    .map(|it| (it.to_string(), it.node, programs.log(it)));
                let sidecars = (SIDECARS.to_owned(), 1, Request::Log(SIDECARS.to_owned()));
                let log = async |(name, node, request)| {
                    (name, excerpt::fetched(stage.probe(node).ask(request)).await)
                };
                join_all(own.chain([sidecars]).map(log)).await
            }
            Self::Pods(it) => it.logs(stage).await,
            Self::Unknown => Vec::new(),
        }
    }
}

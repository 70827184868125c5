//! The driver's own processes, however they run.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::endpoint::{CONTROLLER, Endpoint, node_plugin};
use super::pods::Pods;
use super::programs::Programs;
use crate::error::{Error, Result};
use crate::excerpt;
use crate::probed_cluster::ProbedCluster;
use crate::scenario::{Component, NodeNumber, Process};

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
            Self::Pods(it) if process.component.is_a_sidecar() => {
                it.sidecars.freeze(probed, process.component).await
            }
            Self::Pods(it) => it.kill(probed, process).await,
            Self::Unknown => Err(unknown()),
        }
    }

    /// Returns once it answers again.
    pub async fn revive(&self, probed: &ProbedCluster, process: Process) -> Result {
        match self {
            Self::Programs(it) => it.revive(probed, process).await,
            Self::Pods(it) if process.component.is_a_sidecar() => {
                it.sidecars.restart(probed, process.component).await
            }
            Self::Pods(it) => it.revive(probed, process).await,
            Self::Unknown => Err(unknown()),
        }
    }

    /// Puts an API gate in front of a sidecar, and restarts that.
    pub async fn gate(&self, probed: &ProbedCluster, sidecar: Component) -> Result {
        match self {
            Self::Programs(it) => {
                it.sidecars
                    .get()
                    .ok_or_else(unknown)?
                    .gate(probed, sidecar)
                    .await
            }
            Self::Pods(it) => it.sidecars.gate(probed, sidecar).await,
            Self::Unknown => Err(unknown()),
        }
    }

    /// `Err` says why a step cannot crash it, or with `gates` hold its requests.
    pub fn check_sidecar(
        &self,
        probed: &ProbedCluster,
        sidecar: Component,
        gates: bool,
    ) -> Result<(), String> {
        match self {
            Self::Programs(_) => Ok(()),
            Self::Pods(it) => it.sidecars.check(probed, sidecar, gates),
            Self::Unknown => Err(format!(
                "nothing says where the {sidecar} is: `pods` in a driver file can"
            )),
        }
    }

    /// Before a step takes a node's power or its pods away.
    pub fn lose(&self, node: NodeNumber) {
        if let Self::Pods(it) = self {
            it.lose(node)
        }
    }

    /// On a node that boots.
    pub async fn start_on(&self, probed: &ProbedCluster, node: NodeNumber) -> Result {
        match self {
            Self::Programs(it) => it.start_on(probed, node).await,
            Self::Pods(it) => it.put_gate_back(probed, node).await,
            Self::Unknown => Ok(()),
        }
    }

    /// Once no fault is left on a node that was lost.
    pub async fn regain(&self, probed: &ProbedCluster, node: NodeNumber) -> Result {
        match self {
            Self::Pods(it) => it.regain(probed, node).await,
            Self::Programs(_) | Self::Unknown => Ok(()),
        }
    }

    /// The error, and after it the end of the logs of the controller plugin and the first node plugin.
    pub async fn with_logs(&self, probed: &ProbedCluster, error: Error) -> Error {
        if matches!(error, Error::Program { .. } | Error::Overdue(_)) {
            return error;
        }
        let mut own = BTreeSet::new();
        for process in [CONTROLLER, node_plugin(1)] {
            own.extend(match self {
                Self::Programs(it) => Some(it.serving(process).to_string()),
                Self::Pods(it) => it.name_of_log(process),
                Self::Unknown => None,
            });
        }
        let logs = self
            .logs(probed)
            .await
            .into_iter()
            .filter(|it| own.contains(&it.0));
        logs.fold(error, |error, (name, log)| {
            let (program, log) = (format!("the driver ({name})"), probed.secrets.excerpt(&log));
            Error::program(program, "may say why", log).after(error.explain())
        })
    }

    /// Each with a name for its file.
    pub async fn logs(&self, probed: &ProbedCluster) -> Vec<(String, String)> {
        match self {
            Self::Programs(programs) => {
                let own = (programs
                    .processes()
                    .chain(Component::SIDECARS.map(Process::only)))
                .map(|it| (it.to_string(), it.node, programs.log(it)));
                let log = async |(name, node, request)| {
                    let log = excerpt::fetched(probed.probe(node).ask(request)).await;
                    (name, log)
                };
                join_all(own.map(log)).await
            }
            Self::Pods(it) => it.logs(probed).await,
            Self::Unknown => Vec::new(),
        }
    }
}

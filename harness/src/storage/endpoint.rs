//! The driver's processes, and their sockets behind the gates.

use std::path::PathBuf;
use std::time::Duration;

use plugfest_agent::protocol::{CsiRequest, Reply, Strings};

use crate::error::{Doing, Result};
use crate::probe::Request;
use crate::probed_cluster::ProbedCluster;
use crate::scenario::{Component, NodeNumber, Process};

pub const CONTROLLER: Process = Process::CSI_CONTROLLER;

pub fn node_plugin(node: NodeNumber) -> Process {
    let component = Component::CsiNode;
    Process { component, node }
}

/// The driver's own socket, behind its gate.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub probe: NodeNumber,
    pub socket: PathBuf,
}

impl Endpoint {
    pub async fn send(
        &self,
        probed: &ProbedCluster,
        csi_request: CsiRequest,
        secrets: &Strings,
        time: Duration,
    ) -> Result<Reply> {
        let request = Request::CallDriver {
            socket: self.socket.clone(),
            csi_request,
            secrets: secrets.clone(),
        };
        let answer = tokio::time::timeout(time, probed.probe(self.probe).ask(request));
        let answer = probed.unless_overdue(answer).await?;
        answer.doing(format!("get the driver's answer in {time:?}"))?
    }
}

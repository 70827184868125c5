//! The driver's processes, and their sockets behind the gates.

use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use plugfest_agent::protocol::RawAnswer;
use prost::Message;

use crate::error::{Doing, Error, Result};
use crate::probe::Request;
use crate::probed_cluster::ProbedCluster;
use crate::scenario::{Component, GrpcCode, NodeNumber, Process};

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

/// The calls that plugfest makes itself.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Rpc {
    GetPluginInfo,
    GetPluginCapabilities,
    Probe,
    CreateVolume,
    DeleteVolume,
    ControllerPublishVolume,
    ControllerUnpublishVolume,
    ValidateVolumeCapabilities,
    ListVolumes,
    GetCapacity,
    ControllerGetCapabilities,
    NodeStageVolume,
    NodeUnstageVolume,
    NodePublishVolume,
    NodeUnpublishVolume,
    NodeGetVolumeStats,
    NodeGetCapabilities,
    NodeGetInfo,
}

impl Rpc {
    fn service(self) -> &'static str {
        use Rpc::*;
        match self {
            GetPluginInfo | GetPluginCapabilities | Probe => "Identity",
            NodeStageVolume | NodeUnstageVolume | NodePublishVolume | NodeUnpublishVolume
            | NodeGetVolumeStats | NodeGetCapabilities | NodeGetInfo => "Node",
            _ => "Controller",
        }
    }

    /// The driver's part that serves it, for the node that it is about.
    pub fn callee(self, node: NodeNumber) -> Process {
        match self.service() {
            "Node" => node_plugin(node),
            _ => CONTROLLER,
        }
    }
}

pub struct Reply<T> {
    pub rpc: Rpc,
    pub code: GrpcCode,
    pub message: String,
    pub has_details: bool,
    /// Empty unless the code is `Ok`.
    pub response: T,
}

impl<T> Reply<T> {
    pub fn is_ok(&self) -> bool {
        self.code == GrpcCode::Ok
    }

    pub fn into_result(self) -> Result<T> {
        let why = format!("it answered {}: {}", self.code, self.message);
        match self.code {
            GrpcCode::Ok => Ok(self.response),
            _ => Err(Error::failed(format!("call {}", self.rpc), why)),
        }
    }
}

impl Endpoint {
    /// An error means that no answer came.
    pub async fn call<T: Message + Default>(
        &self,
        probed: &ProbedCluster,
        rpc: Rpc,
        request: &impl Message,
        time: Duration,
    ) -> Result<Reply<T>> {
        let request = Request::CallDriver {
            socket: self.socket.clone(),
            method: format!("/csi.v1.{}/{rpc}", rpc.service()),
            base64: STANDARD.encode(request.encode_to_vec()),
        };
        let answer = tokio::time::timeout(time, probed.probe(self.probe).ask(request));
        let answer = probed.unless_overdue(answer).await?;
        let answer: RawAnswer = answer.doing(format!("get an answer to {rpc} in {time:?}"))??;
        let doing = format!("read the answer to {rpc}");
        let bytes = STANDARD.decode(answer.base64).doing(&doing)?;
        Ok(Reply {
            rpc,
            code: answer.code,
            message: answer.message,
            has_details: answer.has_details,
            response: T::decode(&*bytes).doing(doing)?,
        })
    }
}

//! Calls that we make to a driver ourselves, from a probe and past the gates.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use plugfest_fixtures::csi::controller_client::ControllerClient;
use plugfest_fixtures::csi::node_client::NodeClient;
use plugfest_fixtures::csi::{self, AccessMode, VolumeCapability};
use serde::{Deserialize, Serialize};
use tonic::{Code, Status};

use super::sidecars::is_uncertain;
use crate::error::{Doing, Error, Result};
use crate::probe::Request;
use crate::probed_cluster::ProbedCluster;
use crate::scenario::NodeNumber;

type Strings = BTreeMap<String, String>;

/// The driver's own socket, behind its gate.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub probe: NodeNumber,
    pub socket: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CsiRequest {
    Create {
        name: String,
        is_block: bool,
        is_shared: bool,
        bytes: i64,
        parameters: Strings,
        topology: Strings,
    },
    Unpublish {
        handle: String,
        path: String,
    },
    Unstage {
        handle: String,
        path: String,
    },
    Detach {
        handle: String,
        node_id: String,
    },
    Delete {
        handle: String,
    },
}

/// A create whose outcome is not known gives an error instead.
#[derive(Serialize, Deserialize)]
pub enum Reply {
    Done,
    /// With the volume's handle.
    Made(String),
    /// The driver has no such volumes.
    Unsupported,
    Refused,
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

pub async fn send_csi_request(
    socket: &Path,
    csi_request: CsiRequest,
    secrets: Strings,
) -> Result<Reply> {
    let channel = super::sidecars::channel(socket);
    let (mut controller, mut node) = (
        ControllerClient::new(channel.clone()),
        NodeClient::new(channel),
    );
    let undo = |volume_id, path| csi::NodeUndoRequest { volume_id, path };
    let (call, answer) = match csi_request {
        CsiRequest::Create {
            name,
            is_block,
            is_shared,
            bytes,
            parameters,
            topology,
        } => {
            let zones = vec![csi::Topology { segments: topology }];
            let request = csi::CreateVolumeRequest {
                name,
                capacity_range: Some(csi::CapacityRange {
                    required_bytes: bytes,
                    limit_bytes: 0,
                }),
                volume_capabilities: vec![VolumeCapability::new(
                    (!is_block).then(Default::default),
                    match is_shared {
                        true => AccessMode::MultiNodeMultiWriter,
                        false => AccessMode::SingleNodeWriter,
                    },
                )],
                parameters,
                secrets,
                accessibility_requirements: (!zones[0].segments.is_empty()).then(|| {
                    csi::TopologyRequirement {
                        requisite: zones.clone(),
                        preferred: zones,
                    }
                }),
            };
            return match controller.create_volume(request).await {
                Ok(made) => Ok(Reply::Made(
                    made.into_inner().volume.unwrap_or_default().volume_id,
                )),
                Err(status) if is_uncertain(&status) => Err(refusal("CreateVolume", &status)),
                Err(status) => match status.code() {
                    Code::InvalidArgument | Code::Unimplemented => Ok(Reply::Unsupported),
                    _ => Ok(Reply::Refused),
                },
            };
        }
        CsiRequest::Unpublish { handle, path } => (
            "NodeUnpublishVolume",
            node.node_unpublish_volume(undo(handle, path)).await,
        ),
        CsiRequest::Unstage { handle, path } => (
            "NodeUnstageVolume",
            node.node_unstage_volume(undo(handle, path)).await,
        ),
        CsiRequest::Detach { handle, node_id } => {
            let request = csi::ControllerUnpublishRequest {
                volume_id: handle,
                node_id,
                secrets,
            };
            (
                "ControllerUnpublishVolume",
                controller.controller_unpublish_volume(request).await,
            )
        }
        CsiRequest::Delete { handle } => {
            let request = csi::DeleteVolumeRequest {
                volume_id: handle,
                secrets,
            };
            ("DeleteVolume", controller.delete_volume(request).await)
        }
    };
    answer
        .map(|_| Reply::Done)
        .map_err(|status| refusal(call, &status))
}

pub(super) fn refusal(call: &str, status: &Status) -> Error {
    let cause = std::error::Error::source(status).map(plugfest_contract::explain);
    Error::Reported(match cause {
        Some(cause) => format!("{call} got no answer: {cause}"),
        None => format!("{call} answered {:?}: {}", status.code(), status.message()),
    })
}

//! The calls that make a first volume, and that remove what a trial has left.

use std::path::Path;

use plugfest_fixtures::csi::controller_client::ControllerClient;
use plugfest_fixtures::csi::node_client::NodeClient;
use plugfest_fixtures::csi::{self, AccessMode, VolumeCapability};
use tonic::Code;

use super::socket::channel;
use super::status::{failure, is_uncertain};
use crate::error::Result;
use crate::protocol::{CsiRequest, Reply, Strings};

pub async fn send(socket: &Path, csi_request: CsiRequest, secrets: Strings) -> Result<Reply> {
    let channel = channel(socket);
    let mut controller = ControllerClient::new(channel.clone());
    let mut node = NodeClient::new(channel);
    let undo = |volume_id, path| csi::NodeUndoRequest { volume_id, path };
    match csi_request {
        CsiRequest::Create {
            name,
            is_block,
            is_shared,
            bytes,
            parameters,
            topology,
        } => {
            let zones = (!topology.is_empty()).then(|| vec![csi::Topology { segments: topology }]);
            let mode = match is_shared {
                true => AccessMode::MultiNodeMultiWriter,
                false => AccessMode::SingleNodeWriter,
            };
            let mount = (!is_block).then(Default::default);
            let request = csi::CreateVolumeRequest {
                name,
                capacity_range: Some(csi::CapacityRange {
                    required_bytes: bytes,
                    limit_bytes: 0,
                }),
                volume_capabilities: vec![VolumeCapability::new(mount, mode)],
                parameters,
                secrets,
                accessibility_requirements: zones.map(|zones| csi::TopologyRequirement {
                    requisite: zones.clone(),
                    preferred: zones,
                }),
            };
            let made = controller.create_volume(request).await;
            return match made.map(|it| it.into_inner().volume.unwrap_or_default()) {
                Ok(volume) => Ok(Reply::Made(volume.volume_id)),
                Err(status) if is_uncertain(&status) => Err(failure("CreateVolume", &status)),
                Err(status) => match status.code() {
                    Code::InvalidArgument | Code::Unimplemented => Ok(Reply::Unsupported),
                    _ => Ok(Reply::Refused),
                },
            };
        }
        CsiRequest::Unpublish { handle, path } => {
            let answer = node.node_unpublish_volume(undo(handle, path)).await;
            answer.map_err(|it| failure("NodeUnpublishVolume", &it))?
        }
        CsiRequest::Unstage { handle, path } => {
            let answer = node.node_unstage_volume(undo(handle, path)).await;
            answer.map_err(|it| failure("NodeUnstageVolume", &it))?
        }
        CsiRequest::Detach { handle, node_id } => {
            let request = csi::ControllerUnpublishRequest {
                volume_id: handle,
                node_id,
                secrets,
            };
            let answer = controller.controller_unpublish_volume(request).await;
            answer.map_err(|it| failure("ControllerUnpublishVolume", &it))?
        }
        CsiRequest::Delete { handle: volume_id } => {
            let request = csi::DeleteVolumeRequest { volume_id, secrets };
            (controller.delete_volume(request).await).map_err(|it| failure("DeleteVolume", &it))?
        }
    };
    Ok(Reply::Done)
}

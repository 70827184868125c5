//! What a driver says of itself.

use std::path::Path;

use plugfest_fixtures::csi::controller_client::ControllerClient;
use plugfest_fixtures::csi::identity_client::IdentityClient;
use plugfest_fixtures::csi::node_client::NodeClient;
use plugfest_fixtures::csi::{ControllerCapability, Empty, NodeCapability};
use serde::{Deserialize, Serialize};
use tonic::{Code, Response, Status};

use crate::error::{Doing, Error, Result};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Description {
    pub name: String,
    pub version: String,
    pub attaches: bool,
    pub stages: bool,
    /// What the driver calls this node.
    pub node_id: String,
    pub most_volumes_per_node: Option<usize>,
}

/// Fails until the driver is ready. What a service that is not on this socket would say is left out.
pub async fn describe(socket: &Path) -> Result<Description> {
    let channel = super::sidecars::channel(socket);
    let mut identity = IdentityClient::new(channel.clone());
    let readiness = identity
        .probe(Empty {})
        .await
        .doing("call Probe")?
        .into_inner();
    if readiness.ready.is_some_and(|ready| !ready.value) {
        return Err(Error::Reported(
            "Probe says that it is not ready".to_owned(),
        ));
    }
    let info = identity
        .get_plugin_info(Empty {})
        .await
        .doing("call GetPluginInfo")?
        .into_inner();
    let controller = ControllerClient::new(channel.clone())
        .controller_get_capabilities(Empty {})
        .await;
    let controller = if_served(controller).doing("call ControllerGetCapabilities")?;
    let mut node = NodeClient::new(channel);
    let capabilities =
        if_served(node.node_get_capabilities(Empty {}).await).doing("call NodeGetCapabilities")?;
    let node = if_served(node.node_get_info(Empty {}).await).doing("call NodeGetInfo")?;
    Ok(Description {
        name: info.name,
        version: info.vendor_version,
        attaches: controller.has(ControllerCapability::PublishUnpublish),
        stages: capabilities.has(NodeCapability::StageUnstage),
        node_id: node.node_id,
        most_volumes_per_node: usize::try_from(node.max_volumes_per_node)
            .ok()
            .filter(|most| *most > 0),
    })
}

fn if_served<T: Default>(answer: Result<Response<T>, Status>) -> Result<T, Status> {
    match answer {
        Err(status) if status.code() == Code::Unimplemented => Ok(T::default()),
        answer => answer.map(Response::into_inner),
    }
}

//! What a driver says of itself.

use std::path::Path;

use plugfest_fixtures::csi::controller_client::ControllerClient;
use plugfest_fixtures::csi::identity_client::IdentityClient;
use plugfest_fixtures::csi::node_client::NodeClient;
use plugfest_fixtures::csi::{ControllerCapability, Empty, Expansion, NodeCapability};
use tonic::{Code, Response, Status};

use super::socket::channel;
use super::status::failure;
use crate::error::{Doing, Result};
use crate::protocol::Description;

/// Fails until the driver is ready. What a service that is not on this socket would say is left out.
pub async fn describe(socket: &Path) -> Result<Description> {
    let channel = channel(socket);
    let mut identity = IdentityClient::new(channel.clone());
    let readiness = answer("Probe", identity.probe(Empty {}).await)?;
    if readiness.ready.is_some_and(|ready| !ready.value) {
        return Err("Probe says that it is not ready").doing("use the driver");
    }
    let info = answer("GetPluginInfo", identity.get_plugin_info(Empty {}).await)?;
    if !is_a_name(&info.name) {
        // A cut could leave half of a secret, and only the harness can blank one.
        let name = match info.name.len() {
            ..=200 => format!("`{}`", info.name),
            bytes => format!("{bytes} bytes"),
        };
        let why = format!("GetPluginInfo gives {name}, which cannot name a driver");
        return Err(why).doing("use the driver");
    }
    let mut controller = ControllerClient::new(channel.clone());
    let mut node = NodeClient::new(channel);
    let controller = if_served(controller.controller_get_capabilities(Empty {}).await);
    let controller = answer("ControllerGetCapabilities", controller)?;
    let node = answer(
        "NodeGetCapabilities",
        if_served(node.node_get_capabilities(Empty {}).await),
    )?;
    let plugin = if_served(identity.get_plugin_capabilities(Empty {}).await);
    let plugin = answer("GetPluginCapabilities", plugin)?;
    Ok(Description {
        name: info.name,
        version: info.vendor_version,
        provisions: controller.has(ControllerCapability::CreateDelete),
        attaches: controller.has(ControllerCapability::PublishUnpublish),
        lists: controller.has(ControllerCapability::ListVolumes),
        stages: node.has(NodeCapability::StageUnstage),
        expands_in_controller: controller.has(ControllerCapability::Expand),
        expands_on_node: node.has(NodeCapability::Expand),
        expands_offline: plugin.has_expansion(Expansion::Offline)
            && !plugin.has_expansion(Expansion::Online),
    })
}

/// It becomes a part of paths and addresses.
fn is_a_name(name: &str) -> bool {
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || it == '.' || it == '-';
    name.len() <= 63 && name.starts_with(char::is_alphanumeric) && name.chars().all(is_allowed)
}

type Answer<T> = Result<Response<T>, Status>;

fn answer<T>(call: &str, answer: Answer<T>) -> Result<T> {
    (answer.map(Response::into_inner)).map_err(|status| failure(call, &status))
}

fn if_served<T: Default>(answer: Answer<T>) -> Answer<T> {
    match answer {
        Err(status) if status.code() == Code::Unimplemented => Ok(Response::new(T::default())),
        answer => answer,
    }
}

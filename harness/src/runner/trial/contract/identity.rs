//! What a driver says of itself, on each of its sockets.

use std::collections::BTreeSet;

use plugfest_core::rule::Rule;
use plugfest_fixtures::csi::{
    Capabilities, Empty, NodeInfo, PluginCapability, PluginInfo, Readiness,
};

use super::caller::{Caller, unless};
use crate::runner::trial::current_step::Taken;
use crate::storage::{CONTROLLER, Rpc, node_plugin};

const LONGEST_NODE_ID: usize = 256;

pub async fn test(it: &Caller<'_>) -> Taken {
    let (node, none) = (node_plugin(1), &Empty {});
    let mut plugin: Option<Capabilities> = None;
    for to in [CONTROLLER, node] {
        let (rule, rpc) = (Rule::Probe, Rpc::Probe);
        let reply = it.send::<Readiness>(to, rule, rpc, none).await?;
        // It has long been serving volumes.
        let is_ready = reply.response.ready.is_none_or(|it| it.value);
        it.record(
            rule,
            &reply,
            unless(is_ready, "it says that it is not ready"),
        );

        let (rule, rpc) = (Rule::PluginInfo, Rpc::GetPluginInfo);
        let reply = it.send::<PluginInfo>(to, rule, rpc, none).await?;
        let PluginInfo {
            name,
            vendor_version,
        } = &reply.response;
        // The rest of a name's form is checked before any trial.
        let flaw = unless(
            name.ends_with(char::is_alphanumeric),
            format!("its name is `{name}`"),
        );
        it.record(
            rule,
            &reply,
            flaw.or(unless(!vendor_version.is_empty(), "it has no version")),
        );

        let (rule, rpc) = (Rule::SameCapabilities, Rpc::GetPluginCapabilities);
        let reply = it.send::<Capabilities>(to, rule, rpc, none).await?;
        let is_same = kinds(plugin.get_or_insert(reply.response.clone())) == kinds(&reply.response);
        it.record(
            rule,
            &reply,
            unless(is_same, "its controller and its node plugin differ"),
        );
        if to == CONTROLLER {
            let has_it = reply.response.has(PluginCapability::ControllerService);
            it.record(
                Rule::ControllerService,
                &reply,
                unless(has_it, "it does not"),
            );
        }
    }
    for (rule, rpc) in [
        (Rule::ControllerCapabilities, Rpc::ControllerGetCapabilities),
        (Rule::NodeCapabilities, Rpc::NodeGetCapabilities),
    ] {
        let reply = it.call::<Capabilities>(rule, rpc, none).await?;
        it.record(
            rule,
            &reply,
            unless(!reply.response.has(0), "one is UNKNOWN"),
        );
    }
    let reply = it
        .call::<NodeInfo>(Rule::NodeInfo, Rpc::NodeGetInfo, none)
        .await?;
    let (length, limit) = (
        reply.response.node_id.len(),
        reply.response.max_volumes_per_node,
    );
    let is_well = (1..=LONGEST_NODE_ID).contains(&length) && limit >= 0;
    let flaw = format!("its id has {length} bytes, and its limit is {limit}");
    it.record(Rule::NodeInfo, &reply, unless(is_well, flaw));
    if (reply.response.accessible_topology.iter()).any(|it| !it.segments.is_empty()) {
        let has_it = plugin.is_some_and(|it| it.has(PluginCapability::Topology));
        it.record(Rule::NodeTopology, &reply, unless(has_it, "it does not"));
    }
    Ok(())
}

fn kinds(all: &Capabilities) -> BTreeSet<i32> {
    let kinds = all.capabilities.iter().filter_map(|it| it.kind);
    kinds.map(|it| it.r#type).collect()
}

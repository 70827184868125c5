//! `csi-order`. The harness records a call before the driver gets it and an answer before the caller
//! gets it, so here the order of the history is the causal order.

use std::collections::{BTreeMap, BTreeSet};

use super::{Breaches, Check};
use crate::history::{Call, Event, World};
use crate::scenario::{CsiMethod, GrpcCode};

#[derive(Default)]
pub(super) struct CsiOrder {
    /// The publish contexts that the driver has given since it last detached, by handle and node.
    contexts: BTreeMap<(String, String), BTreeSet<String>>,
}

impl Check for CsiOrder {
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches) {
        match event {
            Event::Call(call) => {
                if let Some(fault) = self.fault(world, call) {
                    let volume = world.volume_of_call(call);
                    let (method, name, node) =
                        (call.method, volume.unwrap_or(&call.volume), &call.node);
                    breaches.add(
                        volume,
                        format!("{method} was called for volume {name} on {node} {fault}"),
                    );
                }
            }
            Event::Answer(answer) if answer.code == GrpcCode::Ok => {
                if let Some(call) = world.in_flight.get(&answer.id) {
                    let key = (call.volume.clone(), call.node.clone());
                    match call.method {
                        CsiMethod::ControllerPublishVolume => {
                            let contexts = self.contexts.entry(key).or_default();
                            contexts.insert(answer.context.clone());
                        }
                        CsiMethod::ControllerUnpublishVolume => drop(self.contexts.remove(&key)),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }
}

impl CsiOrder {
    fn fault(&self, world: &World, call: &Call) -> Option<String> {
        use CsiMethod::{
            ControllerPublishVolume, ControllerUnpublishVolume, NodePublishVolume, NodeStageVolume,
            NodeUnstageVolume,
        };
        let (driver, held) = (world.header.driver, world.held_for(call));
        let contexts = self.contexts.get(&(call.volume.clone(), call.node.clone()));
        let published = || {
            held.published
                .first()
                .map(|path| format!("while it was still published at {path}"))
        };
        match call.method {
            NodeStageVolume | NodePublishVolume if driver.attaches && !held.attached => {
                Some("before it was attached there".to_owned())
            }
            NodeStageVolume | NodePublishVolume
                if contexts.is_some_and(|given| !given.contains(&call.context)) =>
            {
                Some("with a publish context that its attachment did not give".to_owned())
            }
            NodeStageVolume => {
                let other = held.staged.iter().find(|path| **path != call.path)?;
                Some(format!(
                    "with a second staging path, {}, beside {other}",
                    call.path
                ))
            }
            NodePublishVolume if driver.stages && !held.staged.contains(&call.staging) => {
                Some(format!("while it was not staged at {}", call.staging))
            }
            NodeUnstageVolume => published(),
            ControllerUnpublishVolume => published().or(held
                .staged
                .first()
                .map(|path| format!("while it was still staged at {path}"))),
            ControllerPublishVolume if !call.multi_node => {
                let mut holders = world.held_on_nodes(&call.volume);
                let (other, _) =
                    holders.find(|(node, held)| held.attached && *node != call.node)?;
                Some(format!(
                    "while it was attached to {other}, with an access mode for one node"
                ))
            }
            _ => None,
        }
    }
}

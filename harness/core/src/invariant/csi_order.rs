//! `csi-order`. The harness records a call before the driver gets it and an answer before the caller
//! gets it, so here the order of the history is the causal order.

use std::collections::{BTreeMap, BTreeSet};

use super::check::{Breaches, Check};
use crate::history::{Call, Called, Detail, Event, Intent, World};
use crate::scenario::{CsiMethod, GrpcCode};

#[derive(Default)]
pub(super) struct CsiOrder {
    /// The publish contexts that the driver has given since it last detached, by handle and node.
    contexts: BTreeMap<(String, String), BTreeSet<String>>,
    /// The handles that each node had when it was out of service, until they are attached to it anew.
    /// Kubernetes may detach these without waiting for kubelet.
    forced: BTreeSet<(String, String)>,
}

impl Check for CsiOrder {
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches) {
        match event {
            Event::Intent(Intent::OutOfService(node)) => {
                let held = world.ledger.held.keys().filter(|it| it.1 == *node);
                self.forced.extend(held.cloned());
            }
            Event::Call(call) => {
                if let Some(detail) = self.fault(world, call) {
                    breaches.add(world.volumes.of_call(call), detail);
                }
            }
            Event::Answer(answer) if answer.code == GrpcCode::Ok => {
                if let Some(call) = world.in_flight.get(&answer.id) {
                    let key = (call.volume.clone(), call.node.clone());
                    match call.method {
                        CsiMethod::ControllerPublishVolume => {
                            match world.desired.out_of_service.contains(&call.node) {
                                true => self.forced.insert(key.clone()),
                                false => self.forced.remove(&key),
                            };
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
    fn fault(&self, world: &World, made: &Call) -> Option<Detail> {
        use CsiMethod::{
            ControllerPublishVolume, ControllerUnpublishVolume, NodePublishVolume, NodeStageVolume,
            NodeUnstageVolume,
        };
        let (driver, held) = (world.header.driver, world.ledger.held_for(made));
        let key = (made.volume.clone(), made.node.clone());
        let contexts = self.contexts.get(&key);
        let volume = world.volumes.of_call(made).unwrap_or(&made.volume);
        let call = Called {
            method: made.method,
            volume: volume.to_owned(),
            node: made.node.clone(),
        };
        Some(match (made.method, held.published.first().cloned()) {
            (NodeStageVolume | NodePublishVolume, _) if driver.attaches && !held.attached => {
                Detail::NotAttached { call }
            }
            (NodeStageVolume | NodePublishVolume, _)
                if contexts.is_some_and(|given| !given.contains(&made.context)) =>
            {
                Detail::WrongPublishContext { call }
            }
            (NodeStageVolume, _) => {
                let path = made.path.clone();
                let other = held.staged.iter().find(|it| **it != path)?.clone();
                Detail::SecondStagingPath { call, path, other }
            }
            (NodePublishVolume, _) if driver.stages && !held.staged.contains(&made.staging) => {
                let path = made.staging.clone();
                Detail::NotStaged { call, path }
            }
            (ControllerUnpublishVolume, _) if self.forced.contains(&key) => return None,
            (NodeUnstageVolume | ControllerUnpublishVolume, Some(path)) => {
                Detail::StillPublished { call, path }
            }
            (ControllerUnpublishVolume, None) => {
                let path = held.staged.first()?.clone();
                Detail::StillStaged { call, path }
            }
            (ControllerPublishVolume, _) if !made.multi_node => {
                let mut holders = world.ledger.held_on_nodes(&made.volume);
                let other = holders.find(|(node, held)| held.attached && *node != made.node)?;
                let other = other.0.to_owned();
                Detail::SecondNode { call, other }
            }
            _ => return None,
        })
    }
}

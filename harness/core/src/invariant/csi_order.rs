//! `csi-order`. The harness records a call before the driver gets it and an answer before the caller
//! gets it, so here the order of the history is the causal order.

use std::collections::{BTreeMap, BTreeSet};

use super::check::{Breaches, Check};
use crate::history::{Call, Called, Detail, Event, Intent, Time, World};
use crate::scenario::{CsiMethod, GrpcCode};

#[derive(Default)]
pub(super) struct CsiOrder {
    /// The publish contexts that the driver has given since it last detached, by handle and node.
    contexts: BTreeMap<(String, String), BTreeSet<String>>,
    /// The handles that each node had when it was out of service, until they are attached to it anew.
    /// Kubernetes may detach these without waiting for kubelet.
    forced: BTreeSet<(String, String)>,
    /// When each node stopped answering, until it is back.
    silent: BTreeMap<String, Time>,
    /// What was published on a node when it lost its power, until it is back. Kubernetes cannot know that it is not.
    unfenced: BTreeSet<(String, String)>,
}

/// Kubernetes waits this long for the kubelet of an unhealthy node to unmount what no pod has any more.
const FORCED_DETACH: Time = 6 * 60 * 1000;

impl Check for CsiOrder {
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches) {
        match event {
            Event::Intent(Intent::OutOfService(node)) => {
                let held = world.ledger.held.keys().filter(|it| it.1 == *node);
                self.forced.extend(held.cloned());
            }
            Event::Intent(Intent::PowerOff(node)) => {
                let held = world.ledger.held.iter();
                let in_use = held.filter(|(key, it)| key.1 == *node && !it.published.is_empty());
                self.unfenced.extend(in_use.map(|it| it.0.clone()));
                self.silent.entry(node.clone()).or_insert(breaches.now.t);
            }
            Event::Intent(Intent::Partition(node)) => {
                self.silent.entry(node.clone()).or_insert(breaches.now.t);
            }
            Event::Intent(Intent::PowerOn(node)) => {
                self.unfenced.retain(|it| it.1 != *node);
                self.silent
                    .retain(|it, _| it != node || world.desired.partitioned.contains(node));
            }
            Event::Intent(Intent::Rejoin(node)) => {
                self.silent
                    .retain(|it, _| it != node || world.desired.dead_nodes.contains(node));
            }
            Event::Call(call) if !world.is_of_a_dead_node(call) => {
                if let Some(detail) = self.fault(world, call, breaches.now.t) {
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
    /// No pod on the node has the volume any more, and the node has been silent for long enough.
    fn has_timed_out(&self, world: &World, call: &Call, now: Time) -> bool {
        let claim = world
            .volumes
            .claim_of(world.volumes.of_call(call).unwrap_or_default());
        let mut pods = world.pods.values().filter(|it| it.node == call.node);
        (self.silent.get(&call.node)).is_some_and(|since| now >= since + FORCED_DETACH)
            && !pods.any(|it| it.claims.contains(claim))
    }

    fn fault(&self, world: &World, made: &Call, now: Time) -> Option<Detail> {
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
            (ControllerUnpublishVolume, _)
                if self.forced.contains(&key) || self.has_timed_out(world, made, now) =>
            {
                return None;
            }
            (ControllerUnpublishVolume, _) if self.unfenced.contains(&key) => {
                Detail::DetachedUnfenced { call }
            }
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

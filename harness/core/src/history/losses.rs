//! Which guests a node fault has ended.
//!
//! A pod that was on its way may start after the reboot, as if nothing had happened. So the
//! history decides, and not the step.

use std::collections::BTreeSet;

use super::calls::Call;
use super::objects::{Change, Life, Pod, Role};
use super::world::{Stranded, World};
use crate::scenario::{Consumer, PodPhase};

impl World {
    pub(super) fn strand(&mut self, node: &str, evicts: bool) {
        for (consumer, instance) in &mut self.instances {
            let mut guests = [Role::Launcher, Role::Plain]
                .into_iter()
                .flat_map(|it| self.pods.of(&instance.uid, it));
            let wanted = self.desired.consumers.get(consumer);
            // While it moves, a launcher on the other node has no guest yet.
            let is_a_target =
                wanted.is_some_and(|it| it.placement.is_moving() && it.placement.node() != node);
            if let Some(pod) =
                guests.find(|it| it.node == node && !instance.left_behind.contains(&it.uid))
                && !is_a_target
            {
                let is_lost = evicts || pod.phase != PodPhase::Pending || pod.life != Life::Live;
                instance.stranded = Some(Stranded {
                    pod: pod.uid.clone(),
                    is_lost,
                });
            }
        }
    }

    pub(super) fn end_stranding(&mut self, pod: &Change<Pod>) {
        for instance in self.instances.values_mut() {
            let Some(it) = instance
                .stranded
                .as_mut()
                .filter(|it| it.pod == pod.uid && !it.is_lost)
            else {
                continue;
            };
            // kubelet's word that it runs can be on its way when the power goes.
            it.is_lost = pod.has_ended()
                || pod.life != Life::Live
                || (pod.is_running() && self.desired.dead_nodes.contains(&pod.node));
            if pod.is_running() && !it.is_lost {
                instance.stranded = None;
            }
        }
    }

    /// One that is still wanted. The runner records that it is not.
    pub fn lost_consumer(&self) -> Option<&Consumer> {
        let mut instances = self.instances.iter();
        Some(
            instances
                .find(|it| it.1.stranded.as_ref().is_some_and(|it| it.is_lost))?
                .0,
        )
    }

    pub fn is_of_a_dead_node(&self, call: &Call) -> bool {
        call.method.is_of_a_node() && self.desired.dead_nodes.contains(&call.node)
    }

    /// What the paths of this node's filesystems have in them, as far as no other node has those too.
    /// Nodes that share a kernel share a filesystem's cache.
    pub fn marks_only_on(&self, node: &str) -> Vec<String> {
        let handles = BTreeSet::from_iter(self.volumes.all_pvs.values().map(|it| &it.handle));
        let is_elsewhere = |handle: &str| {
            let mut calls = self.in_flight.values().filter(|it| it.volume == handle);
            self.ledger.held_on_nodes(handle).any(|it| it.0 != node)
                || calls.any(|it| !it.node.is_empty() && it.node != node)
        };
        let own = handles.into_iter().filter(|it| !is_elsewhere(it));
        own.flat_map(|it| self.volumes.marks_of_handle(it))
            .collect()
    }
}

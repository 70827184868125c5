//! `one-writer`. Pods come in one ordered stream, so two that run in the history ran at once.

use super::check::{Breaches, Check};
use crate::history::{Detail, Event, Role, World};

#[derive(Default)]
pub(super) struct OneWriter;

impl Check for OneWriter {
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches) {
        let Event::Pod(pod) = event else { return };
        if pod.role != Role::Launcher || !pod.is_running() || !breaches.saw_up_to(pod.version) {
            return;
        }
        // The launcher that a migration has left no longer has an owner.
        let was_left = world.pods.contains_key(&pod.uid) && world.owner_of(&pod.uid).is_none();
        for other in world.pods.of(&pod.owner, Role::Launcher) {
            if let Some((vm, wanted)) = world.owner_of(&other.uid)
                && other.uid != pod.uid
                && other.is_running()
                && !wanted.placement.is_moving()
                && !was_left
            {
                let (vm, pod, other) = (vm.clone(), pod.name.clone(), other.name.clone());
                breaches.add(None, Detail::SecondLauncher { vm, pod, other });
            }
        }
    }
}

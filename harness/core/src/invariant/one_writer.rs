//! `one-writer`.
//!
//! Pods come in one ordered stream, so two that run in the history ran at once. Reports from two
//! nodes have no order. But a guest knows which write must be the newest on its disk, also across a
//! migration, and reports a later one.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use plugfest_contract::{IoReport, Outcome};

use super::check::{Breaches, Check};
use crate::history::{Change, Detail, DiskOf, Event, Pod, Role, World};

#[derive(Default)]
pub(super) struct OneWriter {
    /// By the instance's UID and the disk's identity, and then by the launcher's name.
    disks: BTreeMap<(String, String), BTreeMap<String, Writes>>,
}

#[derive(Default)]
struct Writes {
    own: Option<RangeInclusive<u64>>,
    /// The first that it has found and not made.
    foreign: Option<u64>,
}

impl Check for OneWriter {
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches) {
        match event {
            Event::Pod(pod) if pod.role == Role::Launcher => launchers(world, pod, breaches),
            Event::Io { pod, report, .. } => {
                let launcher = world
                    .all_pods
                    .get(pod)
                    .filter(|it| it.role == Role::Launcher);
                launcher
                    .into_iter()
                    .for_each(|it| self.io(world, it, report, breaches));
            }
            _ => {}
        }
    }
}

fn launchers(world: &World, pod: &Change<Pod>, breaches: &mut Breaches) {
    // The launcher that a migration has left no longer has an owner.
    let was_left = world.pods.contains_key(&pod.uid) && world.owner_of(&pod.uid).is_none();
    let Some(vm) = world.consumers_by_uid.get(&pod.owner) else {
        return;
    };
    if !pod.is_running() || was_left || !breaches.saw_up_to(pod.version) {
        return;
    }
    let is_its = |it: &&Change<Pod>| {
        it.role == Role::Launcher && world.consumers_by_uid.get(&it.owner) == Some(vm)
    };
    for other in world.pods.values().filter(is_its) {
        let is_excused = other.owner == pod.owner
            && (world.is_moving(vm) || world.owner_of(&other.uid).is_none());
        if other.uid != pod.uid && other.is_running() && !is_excused {
            let (vm, pod, other) = (vm.clone(), pod.name.clone(), other.name.clone());
            breaches.add(None, Detail::SecondLauncher { vm, pod, other });
        }
    }
}

impl OneWriter {
    fn io(
        &mut self,
        world: &World,
        launcher: &Change<Pod>,
        report: &IoReport,
        breaches: &mut Breaches,
    ) {
        let writers = self
            .disks
            .entry((launcher.owner.clone(), report.identity.clone()))
            .or_default();
        let writes = writers.entry(launcher.name.clone()).or_default();
        match (&report.outcome, report.outcome.foreign_write()) {
            (Outcome::Wrote { sequence, .. }, _) => {
                writes.own =
                    Some(writes.own.as_ref().map_or(*sequence, |it| *it.start())..=*sequence);
            }
            (_, Some(sequence)) => drop(writes.foreign.get_or_insert(sequence)),
            _ => return,
        }
        let Some(vm) = world.consumers_by_uid.get(&launcher.owner) else {
            return;
        };
        for (pod, sequence) in writers
            .iter()
            .filter_map(|(pod, it)| Some((pod, it.foreign?)))
        {
            let made_it = |it: &(&String, &Writes)| {
                it.0 != pod && it.1.own.as_ref().is_some_and(|it| it.contains(&sequence))
            };
            if let Some((other, _)) = writers.iter().find(made_it) {
                let (disk, pod, other) =
                    (DiskOf::new(&report.disk, vm), pod.clone(), other.clone());
                let volume = world.volume_of_disk(vm, &report.disk);
                breaches.add(
                    volume,
                    Detail::SecondWriter {
                        disk,
                        pod,
                        other,
                        sequence,
                    },
                );
            }
        }
    }
}

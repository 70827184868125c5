//! `phase-order`.

use std::collections::{BTreeMap, BTreeSet};

use plugfest_reference::guest::Outcome;

use super::{Breaches, Check, Moment};
use crate::history::{Change, Event, Intent, Life, Pod, Role, Snapshot, Thing, Vm, World};
use crate::scenario::{Consumer, VmPhase, VolumePhase};

pub const REMOUNTED: &str = "though its status had said UnMountedFromPod";

#[derive(Default)]
pub(super) struct PhaseOrder {
    /// Entries that have been in the spec ever since they became Ready, by VM UID and name.
    settled: BTreeSet<(String, String)>,
    /// Disks whose last attachment pod went, until a snapshot shows whether they were unmounted.
    released: Vec<Released>,
    /// Entries that have been `UnMountedFromPod` since they were last mounted, by VM UID and name.
    unmounted: BTreeSet<(String, String)>,
    removals: Vec<Removal>,
    /// The first version of each attachment pod, and the one at which it began to go.
    lives: BTreeMap<String, (u64, Option<u64>)>,
}

struct Released {
    vm: String,
    launcher: String,
    node: String,
    disk: String,
    claim: String,
    moment: Moment,
}

/// A status entry that went.
struct Removal {
    vm: String,
    claim: String,
    version: u64,
    moment: Moment,
}

impl Check for PhaseOrder {
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches) {
        match event {
            Event::Vm(vm) => self.status(world, vm, breaches),
            Event::Pod(pod) if pod.role == Role::Attachment => self.pod(world, pod, breaches.now),
            Event::Intent(Intent::Plug { vm, disk }) => {
                if let Some(wanted) = world.consumers.get(&Consumer::Vm(vm.clone())) {
                    (self.released).retain(|it| it.vm != wanted.uid || it.disk != disk.name);
                    (self.unmounted).remove(&(wanted.uid.clone(), disk.name.clone()));
                }
            }
            Event::Snapshot(snapshot) => self.confirm(world, snapshot, breaches),
            Event::Io { pod, report, .. }
                if report.outcome == (Outcome::Closed { present: false }) =>
            {
                let key = (pod.clone(), report.disk.clone());
                if let Some(session) = world
                    .sessions
                    .get(&key)
                    .filter(|_| !world.is_exposed(&key) && !world.lacks_its_target(&key))
                {
                    let text = format!(
                        "disk {} of {} was unmounted before the guest closed it",
                        key.1, session.consumer
                    );
                    breaches.add(Some(&session.volume), text);
                }
            }
            Event::End {} => self.removals_follow_pods(world, breaches),
            _ => {}
        }
    }

    fn needs_snapshot(&self) -> bool {
        !self.released.is_empty()
    }
}

impl PhaseOrder {
    fn status(&mut self, world: &World, vm: &Change<Vm>, breaches: &mut Breaches) {
        let has_ended =
            vm.life != Life::Live || matches!(vm.phase, VmPhase::Succeeded | VmPhase::Failed);
        let Some(before) = world.vms.get(&vm.uid).filter(|_| !has_ended) else {
            return;
        };
        for (name, old) in &before.entries {
            let key = (vm.uid.clone(), name.clone());
            let was_settled = self.settled.remove(&key) && vm.is_wanted(name, old);
            let new = vm.entries.get(name).filter(|new| new.claim == old.claim);
            let becomes_ready = new.is_some_and(|new| new.phase == VolumePhase::Ready)
                && (was_settled || (old.phase != VolumePhase::Ready && vm.is_wanted(name, old)));
            match new.map(|it| it.phase) {
                Some(VolumePhase::UnMountedFromPod) => self.unmounted.insert(key.clone()),
                Some(VolumePhase::MountedToPod | VolumePhase::Ready) => self.unmounted.remove(&key),
                _ => false,
            };
            if becomes_ready {
                self.settled.insert(key);
            }
            if !breaches.saw_up_to(vm.version) {
                continue;
            }
            let problem = match new {
                Some(new) if was_settled && new.phase != old.phase => {
                    format!("went from Ready to {} while it was wanted", new.phase)
                }
                Some(new) if was_settled && new.target != old.target => {
                    format!("moved from {} to {} in the guest", old.target, new.target)
                }
                Some(new) if !is_legal(old.phase, new.phase) => {
                    format!("went from {} to {}", old.phase, new.phase)
                }
                Some(_) => continue,
                None if matches!(old.phase, VolumePhase::Ready | VolumePhase::MountedToPod) => {
                    format!("lost its status entry while it was {}", old.phase)
                }
                None => {
                    // Under another name, the claim has pods that have nothing to do with this entry.
                    if !vm.wants.values().any(|claim| *claim == old.claim)
                        && !vm.entries.values().any(|it| it.claim == old.claim)
                    {
                        let (vm, claim, version) = (vm.uid.clone(), old.claim.clone(), vm.version);
                        self.removals.push(Removal {
                            vm,
                            claim,
                            version,
                            moment: breaches.now,
                        });
                    }
                    continue;
                }
            };
            breaches.add(
                world.volume_of_claim(&old.claim),
                format!("disk {name} of VM {} {problem}", vm.name),
            );
        }
    }

    fn pod(&mut self, world: &World, pod: &Change<Pod>, moment: Moment) {
        let (_, going) = self
            .lives
            .entry(pod.uid.clone())
            .or_insert((pod.version, None));
        if pod.life == Life::Live || going.is_some() {
            return;
        }
        *going = Some(pod.version);
        let owner = world
            .owner_of(&pod.uid)
            .filter(|_| !world.was_deleted_by_a_step(&pod.uid));
        let launcher = world.pods_of(&pod.owner, Role::Launcher).next();
        let (Some((_, wanted)), Some(launcher)) = (owner, launcher) else {
            return;
        };
        let is_held = |claim: &String| {
            let mut others = world.pods_of(&pod.owner, Role::Attachment);
            others.any(|it| it.uid != pod.uid && it.life == Life::Live && it.claims.contains(claim))
        };
        for (disk, volume) in &wanted.past {
            let claim = world.claim_of(volume).to_owned();
            if pod.claims.contains(&claim) && !wanted.disks.contains_key(disk) && !is_held(&claim) {
                let (launcher, node, disk) =
                    (launcher.uid.clone(), wanted.node.clone(), disk.clone());
                self.released.push(Released {
                    vm: wanted.uid.clone(),
                    launcher,
                    node,
                    disk,
                    claim,
                    moment,
                });
            }
        }
    }

    fn confirm(&mut self, world: &World, snapshot: &Snapshot, breaches: &mut Breaches) {
        let is_answered =
            |it: &mut Released| it.node == snapshot.node && snapshot.began > it.moment.t;
        for it in self.released.extract_if(.., is_answered) {
            let is_it = |thing: &Thing| matches!(thing, Thing::Target { pod, name, .. } if *pod == it.launcher && *name == it.disk);
            if let Some((consumer, _)) = world
                .owner_of(&it.launcher)
                .filter(|_| snapshot.things.iter().any(is_it))
            {
                let mut text = format!(
                    "the attachment pod of disk {} of {consumer} was deleted before the disk was unmounted",
                    it.disk
                );
                if self.unmounted.contains(&(it.vm, it.disk)) {
                    text = format!("{text}, {REMOUNTED}");
                }
                breaches.add_at(it.moment, world.volume_of_claim(&it.claim), text);
            }
        }
    }

    fn removals_follow_pods(&self, world: &World, breaches: &mut Breaches) {
        for removal in &self.removals {
            let outlives = |pod: &&Change<Pod>| {
                let life = self
                    .lives
                    .get(&pod.uid)
                    .filter(|(born, _)| *born < removal.version);
                pod.owner == removal.vm
                    && pod.claims.contains(&removal.claim)
                    && life.is_some_and(|(_, going)| {
                        going.is_none_or(|it| it > removal.version && breaches.saw_up_to(it))
                    })
            };
            if let Some(pod) = world.all_pods.values().find(outlives) {
                let volume = world.volume_of_claim(&removal.claim);
                let text = format!(
                    "the status entry of volume {} went before its attachment pod {}",
                    volume.unwrap_or(&removal.claim),
                    pod.name
                );
                breaches.add_at(removal.moment, volume, text);
            }
        }
    }
}

/// Phases may be skipped, and an entry that is wanted again starts over.
fn is_legal(from: VolumePhase, to: VolumePhase) -> bool {
    use VolumePhase::{
        AttachedToNode, Bound, Detaching, MountedToPod, Pending, Ready, UnMountedFromPod,
    };
    from == to
        || match to {
            Pending | Bound => from != Ready,
            AttachedToNode | Detaching => !matches!(from, MountedToPod | Ready),
            MountedToPod => matches!(from, Pending | Bound | AttachedToNode),
            Ready => true,
            UnMountedFromPod => matches!(from, AttachedToNode | MountedToPod | Ready),
        }
}

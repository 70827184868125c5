//! `phase-order`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use plugfest_contract::Outcome;

use super::check::{Breaches, Check, Moment};
use crate::history::{
    Change, Detail, DiskOf, Event, Intent, Life, NodeResource, Pod, Role, Snapshot, Vm, World,
};
use crate::scenario::{Consumer, VmPhase, VolumePhase};

#[derive(Default)]
pub(super) struct PhaseOrder {
    /// Entries that have been in the spec ever since they became Ready, by VM UID and name.
    settled: BTreeSet<(String, String)>,
    /// Claims whose last attachment pod went, until a snapshot shows whether their disks were unmounted.
    released: Vec<Released>,
    /// The number of the record that last unplugged each disk.
    unplugged: BTreeMap<(Consumer, String), usize>,
    /// Entries that have been `UnMountedFromPod` since they were last mounted, by VM UID and name.
    unmounted: BTreeSet<(String, String)>,
    removals: Vec<Removal>,
    /// The first version of each attachment pod, and the one at which it began to go.
    lives: BTreeMap<String, (u64, Option<u64>)>,
}

struct Released {
    launcher: String,
    node: String,
    claims: BTreeSet<String>,
    moment: Moment,
}

/// A status entry that went.
struct Removal {
    vm: String,
    /// The VM's. The pods of a migration's other side have nothing to do with the entry.
    node: String,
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
                let uid = world.uid_of(&Consumer::Vm(vm.clone())).to_owned();
                self.unmounted.remove(&(uid, disk.name.clone()));
            }
            Event::Intent(Intent::Unplug { vm, name }) => {
                let vm = Consumer::Vm(vm.clone());
                if (world.desired.consumers.get(&vm)).is_some_and(|it| it.disks.contains_key(name))
                {
                    self.unplugged
                        .insert((vm, name.clone()), breaches.now.record);
                }
            }
            Event::Snapshot(snapshot) => self.confirm(world, snapshot, breaches),
            Event::Io { pod, report, .. }
                if report.outcome == (Outcome::Closed { present: false }) =>
            {
                let key = (pod.clone(), report.disk.clone());
                if let Some(session) = world.sessions.get(&key)
                    && !world.is_exposed(&key)
                    && !world.lacks_its_target(&key)
                {
                    let disk = DiskOf::new(&key.1, &session.consumer);
                    breaches.add(Some(&session.volume), Detail::UnmountBeforeClose { disk });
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
            let (disk, from) = (DiskOf::new(name, &Consumer::Vm(vm.name.clone())), old.phase);
            let detail = match new {
                Some(new) if was_settled && new.phase != old.phase => Detail::LeftReady {
                    disk,
                    to: new.phase,
                },
                Some(new) if was_settled && new.target != old.target => {
                    let (from, to) = (old.target.clone(), new.target.clone());
                    Detail::TargetMoved { disk, from, to }
                }
                Some(new) if !is_legal(old.phase, new.phase) => {
                    let to = new.phase;
                    Detail::IllegalPhase { disk, from, to }
                }
                Some(_) => continue,
                None if matches!(old.phase, VolumePhase::Ready | VolumePhase::MountedToPod) => {
                    Detail::StatusEntryLost { disk, phase: from }
                }
                None => {
                    // Under another name, the claim has pods that have nothing to do with this entry.
                    if !vm.wants.values().any(|claim| *claim == old.claim)
                        && !vm.entries.values().any(|it| it.claim == old.claim)
                    {
                        self.removals.push(Removal {
                            vm: vm.uid.clone(),
                            node: vm.node.clone(),
                            claim: old.claim.clone(),
                            version: vm.version,
                            moment: breaches.now,
                        });
                    }
                    continue;
                }
            };
            breaches.add(world.volumes.of_claim(&old.claim), detail);
        }
    }

    fn pod(&mut self, world: &World, pod: &Change<Pod>, moment: Moment) {
        let life = self.lives.entry(pod.uid.clone());
        let (_, going) = life.or_insert((pod.version, None));
        if pod.life == Life::Live || going.is_some() {
            return;
        }
        *going = Some(pod.version);
        let owner = world.owner_of(&pod.uid);
        let Some((_, wanted)) = owner.filter(|_| !world.was_deleted_by_a_step(&pod.uid)) else {
            return;
        };
        // A VM that moves has a launcher on each node, and attachment pods beside each.
        let node = match pod.node.as_str() {
            "" => wanted.placement.node(),
            node => node,
        };
        let is_free = |claim: &&String| {
            (world.pods.holders(&pod.owner, Role::Attachment, claim))
                .all(|it| it.uid == pod.uid || !it.may_be_on(node))
        };
        let claims: BTreeSet<_> = pod.claims.iter().filter(is_free).cloned().collect();
        let mut launchers = world.pods.of(&pod.owner, Role::Launcher);
        let launcher = launchers.find(|it| it.may_be_on(node) && world.owner_of(&it.uid).is_some());
        if let Some(launcher) = launcher.filter(|_| !claims.is_empty()) {
            self.released.push(Released {
                launcher: launcher.uid.clone(),
                node: node.to_owned(),
                claims,
                moment,
            });
        }
    }

    fn confirm(&mut self, world: &World, snapshot: &Snapshot, breaches: &mut Breaches) {
        let is_answered =
            |it: &mut Released| it.node == snapshot.node && snapshot.began > it.moment.t;
        for it in self.released.extract_if(.., is_answered) {
            let Some((consumer, wanted)) = world.owner_of(&it.launcher) else {
                continue;
            };
            let mounted = snapshot.resources.iter().filter_map(|found| match found {
                NodeResource::Target { pod, name, .. } if *pod == it.launcher => Some(name),
                _ => None,
            });
            // Before the pod went, and not plugged again since.
            let was_unplugged = |disk: &&String| {
                let record = self.unplugged.get(&(consumer.clone(), (*disk).clone()));
                record.is_some_and(|record| *record < it.moment.record)
                    && !wanted.disks.contains_key(*disk)
            };
            let disks = mounted.filter(was_unplugged).flat_map(|disk| {
                let volumes = wanted.past.of(disk).iter();
                volumes.map(move |(volume, plug)| (plug, disk, world.volumes.claim_of(volume)))
            });
            let disks = disks.filter(|(.., claim)| it.claims.contains(*claim));
            for (_, disk, claim) in BTreeSet::from_iter(disks) {
                let key = (world.uid_of(consumer).to_owned(), disk.clone());
                let disk = DiskOf::new(disk, consumer);
                let detail = match self.unmounted.contains(&key) {
                    true => Detail::MountedAgain { disk },
                    false => Detail::PodGoneBeforeUnmount { disk },
                };
                breaches.add_at(it.moment, world.volumes.of_claim(claim), detail);
            }
        }
    }

    /// One pass through the versions, which keeps the pods that each VM has for each claim.
    fn removals_follow_pods(&self, world: &World, breaches: &mut Breaches) {
        let lives = self.lives.iter().filter_map(|(uid, (born, going))| {
            let is_known = going.is_none_or(|it| breaches.saw_up_to(it));
            Some((*born, *going, world.all_pods.get(uid).filter(|_| is_known)?))
        });
        let mut unborn = Vec::from_iter(lives);
        unborn.sort_by_key(|it| Reverse(it.0));
        let mut removals = Vec::from_iter(self.removals.iter().enumerate());
        removals.sort_by_key(|it| it.1.version);
        let (mut born, mut outlived) = (BTreeMap::<_, BTreeMap<_, _>>::new(), BTreeMap::new());
        for (number, removal) in removals {
            while let Some((_, going, pod)) = unborn.pop_if(|it| it.0 < removal.version) {
                for claim in &pod.claims {
                    let pods = born.entry((&pod.owner, claim)).or_default();
                    pods.insert(&pod.uid, (going, pod));
                }
            }
            let pods = born.entry((&removal.vm, &removal.claim)).or_default();
            let has_gone = |going: Option<u64>| going.is_some_and(|it| it <= removal.version);
            while let Some(first) = pods.first_entry().filter(|it| has_gone(it.get().0)) {
                first.remove();
            }
            let is_near =
                |pod: &Change<Pod>| removal.node.is_empty() || pod.may_be_on(&removal.node);
            if let Some((_, pod)) = pods.values().find(|it| !has_gone(it.0) && is_near(it.1)) {
                outlived.insert(number, (removal, &pod.name));
            }
        }
        for (removal, pod) in outlived.into_values() {
            let volume = world.volumes.of_claim(&removal.claim);
            let detail = Detail::StatusGoneBeforePod {
                volume: volume.unwrap_or(&removal.claim).to_owned(),
                pod: pod.clone(),
            };
            breaches.add_at(removal.moment, volume, detail);
        }
    }
}

/// Phases may be skipped, and an entry that is wanted again starts over.
fn is_legal(from: VolumePhase, to: VolumePhase) -> bool {
    use VolumePhase::*;
    from == to
        || match to {
            Pending | Bound => from != Ready,
            AttachedToNode | Detaching => !matches!(from, MountedToPod | Ready),
            MountedToPod => matches!(from, Pending | Bound | AttachedToNode),
            Ready => true,
            UnMountedFromPod => matches!(from, AttachedToNode | MountedToPod | Ready),
        }
}

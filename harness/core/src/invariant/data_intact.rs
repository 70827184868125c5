//! `data-intact`.
//!
//! A guest's report can overtake another guest's. So a disk is held to the writes that were
//! acknowledged before it was asked for, to those that this guest has made or seen since, and to
//! those of other guests from the first read that is known to have begun after them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use plugfest_contract::block::RING;
use plugfest_contract::{Device, IoReport, Outcome, Ring};

use super::check::{Breaches, Check};
use super::fencing::Fencing;
use crate::history::{Detail, DiskOf, Event, Intent, Life, SessionKey, Snapshot, Time, World};
use crate::scenario::{Consumer, CsiMethod};

/// That one message names.
const MOST_DEVICES: usize = 16;

const MOST_RECENT: usize = 64;

/// The newest write of each region.
type Newest = BTreeMap<u32, u64>;
/// In the place of a region: the size at which a guest last wrote to the end of a disk that had grown.
const END: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct DataIntact {
    /// By the disk's identity.
    acknowledged: BTreeMap<String, Newest>,
    /// What was acknowledged when a consumer asked for a disk, until it first reads that disk.
    promised: BTreeMap<(Consumer, String), Newest>,
    owed: BTreeMap<SessionKey, Newest>,
    /// By the disk's identity and an instance's UID. A migration's target reads after all of these.
    of_instances: BTreeMap<(String, String), Newest>,
    /// The devices that the driver put at each handle's targets.
    published: BTreeMap<String, BTreeSet<Device>>,
    /// The last few writes to each disk, by its identity: when, the region, and the number.
    recent: BTreeMap<String, VecDeque<(Time, u32, u64)>>,
    /// Other guests' writes, each lot with the count of the first read that must find it.
    due: BTreeMap<SessionKey, VecDeque<(usize, Newest)>>,
    /// The disks that worked when their consumer was deleted. A guest that shuts down still needs them.
    closing: BTreeMap<SessionKey, (Consumer, String)>,
    fencing: Fencing,
}

impl Check for DataIntact {
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches) {
        self.fencing.see(world, event, &mut breaches.notes);
        match event {
            Event::Intent(Intent::Start {
                consumer, disks, ..
            }) => {
                self.promised.retain(|(earlier, _), _| earlier != consumer);
                let persistent = world.desired.template_of(consumer).map(|it| it.1);
                let volumes = disks.iter().map(|it| &it.volume).chain(persistent);
                volumes.for_each(|volume| self.promise(world, consumer, volume));
            }
            Event::Intent(Intent::Migrate { vm, .. }) => {
                let wanted = world.desired.instance(vm).into_iter();
                let volumes = wanted.flat_map(|it| it.disks.values());
                volumes.for_each(|volume| self.promise(world, &Consumer::Vm(vm.clone()), volume));
            }
            // A target that never opened the disks has not used up what it was promised.
            Event::Migrated { vm, node } => {
                let vm = Consumer::Vm(vm.clone());
                for it in
                    (world.sessions.values()).filter(|it| it.consumer == vm && it.node == *node)
                {
                    let identity = world.volumes.identity_of(&it.volume).to_owned();
                    self.promised.remove(&(it.consumer.clone(), identity));
                }
            }
            Event::Intent(Intent::Plug { vm, disk }) => {
                self.promise(world, &Consumer::Vm(vm.clone()), &disk.volume)
            }
            Event::Intent(Intent::Stop(consumer)) => {
                let open = world.sessions.iter().filter(|(key, it)| {
                    it.consumer == *consumer && it.trouble.is_none() && !is_excused(world, key)
                });
                let open =
                    open.map(|(key, it)| (key.clone(), (consumer.clone(), it.volume.clone())));
                self.closing.extend(open);
            }
            Event::Intent(Intent::PowerOff(node) | Intent::Evict(node)) => {
                let is_there =
                    |pod: &str| world.all_pods.get(pod).is_some_and(|it| it.node == *node);
                self.closing.retain(|(pod, _), _| !is_there(pod))
            }
            // No guest can have read it there yet, and the last one may have gone on writing until now.
            Event::Call(call)
                if call.method == CsiMethod::ControllerPublishVolume
                    && !call.multi_node
                    && !world.ledger.is_attached(&call.volume) =>
            {
                let identity = world
                    .volumes
                    .identity_of(world.volumes.of_call(call).unwrap_or_default());
                for (_, promised) in self.promised.iter_mut().filter(|it| it.0.1 == identity) {
                    let acknowledged = self.acknowledged.get(identity).into_iter().flatten();
                    acknowledged.for_each(|it| raise(promised, *it.0, *it.1));
                }
            }
            // Nothing waits for the guest of a pod that was deleted by force.
            Event::Pod(pod) if pod.life == Life::Gone => {
                self.closing.retain(|it, _| it.0 != pod.uid)
            }
            Event::Snapshot(it) if world.header.nodes_not_checked.is_none() => {
                self.share(world, it)
            }
            // A claim of the same name is then another disk.
            Event::Claim(claim) if claim.life == Life::Gone => {
                let is_its_own = |identity: &str| identity.rsplit('/').next() == Some(&claim.name);
                self.acknowledged
                    .retain(|identity, _| !is_its_own(identity));
                self.promised
                    .retain(|(_, identity), _| !is_its_own(identity));
                self.of_instances
                    .retain(|(identity, _), _| !is_its_own(identity));
                self.recent.retain(|identity, _| !is_its_own(identity));
            }
            Event::Answer(answer) => {
                if let (Some(call), Some(device)) = (world.in_flight.get(&answer.id), answer.device)
                {
                    let devices = self.published.entry(call.volume.clone());
                    devices.or_default().insert(device);
                }
            }
            Event::Io { pod, report, .. } => self.io(world, pod, report, breaches),
            _ => {}
        }
    }
}

impl DataIntact {
    fn promise(&mut self, world: &World, consumer: &Consumer, volume: &str) {
        let identity = world.volumes.identity_of(volume);
        let acknowledged = self.acknowledged.get(identity).cloned().unwrap_or_default();
        let key = (consumer.clone(), identity.to_owned());
        self.promised.entry(key).or_insert(acknowledged);
    }

    /// All that the node's guests reported before the snapshot is in the history.
    fn share(&mut self, world: &World, snapshot: &Snapshot) {
        for (key, it) in world
            .shared_sessions()
            .filter(|it| it.1.node == snapshot.node)
        {
            let (mut newest, identity) = (Newest::new(), world.volumes.identity_of(&it.volume));
            let recent = self.recent.get(identity).into_iter().flatten();
            // Two guests can find a new end at once.
            for (_, region, sequence) in recent.filter(|it| it.0 < snapshot.began && it.1 != END) {
                raise(&mut newest, *region, *sequence);
            }
            (self.due.entry(key.clone()).or_default()).push_back((it.first_fresh_read(), newest));
        }
    }

    fn io(&mut self, world: &World, pod: &str, report: &IoReport, breaches: &mut Breaches) {
        let key = (pod.to_owned(), report.disk.clone());
        let instance = world.all_pods.get(pod).map_or(pod, |it| &it.owner);
        let of_the_instance = (report.identity.clone(), instance.to_owned());
        let owed_end = self.owed.get(&key).and_then(|it| it.get(&END)).copied();
        let write = match report.outcome {
            Outcome::Wrote { region, sequence } => Some((region, sequence)),
            Outcome::Extended { bytes } => Some((END, bytes)),
            _ => None,
        };
        if let Some((region, sequence)) = write.filter(|_| !self.fencing.is_deposed(&key)) {
            let own = self.of_instances.entry(of_the_instance.clone());
            raise(own.or_default(), region, sequence);
            // Even a consumer that is being deleted is told the truth about its writes.
            let acknowledged = self.acknowledged.entry(report.identity.clone());
            raise(acknowledged.or_default(), region, sequence);
            raise(self.owed.entry(key.clone()).or_default(), region, sequence);
            let recent = self.recent.entry(report.identity.clone()).or_default();
            recent.push_back((breaches.now.t, region, sequence));
            if recent.len() > MOST_RECENT {
                recent.pop_front();
            }
        }
        let closing = self.closing.get(&key).cloned();
        let closing = closing.as_ref().map(|(it, volume)| (it, Some(&**volume)));
        let Some((consumer, volume)) = world.disk_in(pod, report).or(closing) else {
            return;
        };
        let (disk, identity) = (DiskOf::new(&report.disk, consumer), report.identity.clone());
        let Some(volume) = volume else {
            return breaches.add(None, Detail::UnrequestedDisk { disk, identity });
        };
        let is_imported = world
            .header
            .volumes
            .get(volume)
            .is_some_and(|it| it.is_imported);
        let detail = match &report.outcome {
            Outcome::Read {
                unlabelled: Some(_),
                ..
            } if is_imported => Detail::NotImported { disk },
            Outcome::Read {
                device, regions, ..
            } => {
                let handle = world.volumes.handle_of(volume);
                let published = handle.and_then(|it| self.published.get(it));
                if let Some(published) = published.filter(|it| !it.contains(device)) {
                    let shown = published.iter().take(MOST_DEVICES).map(Device::to_string);
                    let more = (published.len() > MOST_DEVICES).then(|| "and more".to_owned());
                    let detail = Detail::WrongDevice {
                        disk: disk.clone(),
                        device: *device,
                        volume: volume.to_owned(),
                        published: Vec::from_iter(shown.chain(more)).join(", "),
                    };
                    breaches.add(Some(volume), detail);
                }
                let owed = self.owed.entry(key.clone()).or_default();
                let reads = world.sessions.get(&key).map_or(0, |it| it.reads) + 1;
                let due = self.due.entry(key.clone()).or_default();
                while let Some((_, newest)) = due.pop_front_if(|it| it.0 <= reads) {
                    newest.into_iter().for_each(|it| raise(owed, it.0, it.1));
                }
                if reads == 1 && closing.is_none() {
                    let promised = self.promised.remove(&(consumer.clone(), identity));
                    let own = self.of_instances.get(&of_the_instance).cloned();
                    for (region, newest) in promised.into_iter().chain(own).flatten() {
                        raise(owed, region, newest);
                    }
                }
                let lost = first_lost(owed, regions);
                for (region, ring) in regions {
                    raise(owed, *region, ring.iter().copied().max().unwrap_or(0));
                }
                let Some((region, sequence)) = lost else {
                    return;
                };
                Detail::LostWrite {
                    disk,
                    region,
                    sequence,
                }
            }
            Outcome::Failed { error, .. } if !is_excused(world, &key) => {
                let error = error.clone();
                Detail::IoError { disk, error }
            }
            // It writes there only if it finds no mark.
            &Outcome::Extended { bytes } if owed_end == Some(bytes) => {
                Detail::LostEnd { disk, bytes }
            }
            Outcome::Foreign { found, .. } => Detail::WrongDisk {
                disk,
                expected: identity,
                found: found.clone(),
            },
            &Outcome::Changed { expected, found } => Detail::ChangedData {
                disk,
                expected,
                found,
            },
            &Outcome::Damaged { offset, found, .. } => Detail::DamagedBlock {
                disk,
                offset,
                found,
            },
            Outcome::Closed { .. } => {
                self.due.remove(&key);
                self.closing.remove(&key);
                return drop(self.owed.remove(&key));
            }
            Outcome::Failed { .. }
            | Outcome::Wrote { .. }
            | Outcome::Extended { .. }
            | Outcome::Refused {} => return,
        };
        breaches.add(Some(volume), detail);
    }
}

/// A step has taken the disk away, so its I/O may fail.
fn is_excused(world: &World, key: &SessionKey) -> bool {
    world.is_exposed(key) || world.lacks_its_target(key)
}

fn raise(newest: &mut Newest, region: u32, sequence: u64) {
    let known = newest.entry(region).or_default();
    *known = sequence.max(*known);
}

/// The oldest slot of a ring is not owed: the next write may have torn it.
fn first_lost(owed: &Newest, regions: &[(u32, Ring)]) -> Option<(u32, u64)> {
    owed.range(..END).find_map(|(region, newest)| {
        let ring = regions.iter().find(|(index, _)| index == region);
        let ring = ring.map(|(_, ring)| *ring).unwrap_or_default();
        let recent = newest.saturating_sub(RING as u64 - 2).max(1)..=*newest;
        let is_lost = |it: &u64| ring[(it % RING as u64) as usize] < *it;
        Some((*region, recent.rev().find(is_lost)?))
    })
}

//! The state of a trial after some part of its history. Invariants and waits both read it.

use std::collections::{BTreeMap, BTreeSet};

use plugfest_contract::Device;
use plugfest_contract::{IoReport, Outcome};

use super::calls::{ApiCall, Call};
use super::event::{Event, Header, Intent, Record, Snapshot, Time};
use super::gates::Gates;
use super::ledger::Held;
use super::names::Names;
use super::objects::{Attachment, Change, Claim, Life, NodeVolumes, Pod, Pv, Role, Vm};
use super::past::Past;
use super::pods::Groups;
use crate::scenario::{Consumer, DamageKind, Process};

#[derive(Default)]
pub struct World {
    pub header: Header,
    pub now: Time,
    /// When an API object last changed or a call last moved, and which.
    pub last_change: (Time, String),
    /// The consumers that are wanted.
    pub consumers: BTreeMap<Consumer, Wanted>,
    /// VMs and pods by UID; the other kinds by name. What is gone is not here.
    pub vms: BTreeMap<String, Change<Vm>>,
    pub pods: BTreeMap<String, Change<Pod>>,
    pub(super) groups: Groups,
    pub claims: BTreeMap<String, Change<Claim>>,
    pub pvs: BTreeMap<String, Change<Pv>>,
    pub attachments: BTreeMap<String, Change<Attachment>>,
    /// Their names, by PV.
    pub(super) attachments_by_pv: BTreeMap<String, BTreeSet<String>>,
    pub(super) pvs_by_handle: BTreeMap<String, BTreeSet<String>>,
    /// Every pod and every PV that there ever was, as last seen.
    pub all_pods: BTreeMap<String, Change<Pod>>,
    pub all_pvs: BTreeMap<String, Pv>,
    /// The handle that each claim has, or last had.
    pub(super) handles: BTreeMap<String, String>,
    /// The first claim of every handle, and the name of every claim's UID, that there ever was.
    pub(super) claims_by_handle: BTreeMap<String, String>,
    pub(super) claims_by_uid: Names,
    volumes_by_claim: BTreeMap<String, String>,
    /// By what a PV's paths on a node have in them.
    pub(super) pvs_by_mark: Names,
    pub nodes: BTreeMap<String, NodeVolumes>,
    pub snapshots: BTreeMap<String, Snapshot>,
    pub event_reasons: BTreeSet<String>,
    /// The newest warning about each object.
    pub warnings: BTreeMap<String, String>,
    pub calls: Vec<Call>,
    pub requests: Vec<(Process, ApiCall)>,
    pub gates: Gates,
    pub in_flight: BTreeMap<String, Call>,
    /// What the driver has done and not undone, by handle and node.
    pub ledger: BTreeMap<(String, String), Held>,
    pub(super) created_volumes: super::leaked_volumes::CreatedVolumes,
    /// The disks that guests have open.
    pub sessions: BTreeMap<SessionKey, Session>,
    pub broken: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// Of its API object; empty until that is created.
    pub uid: String,
    pub node: String,
    /// Disk name to volume.
    pub disks: BTreeMap<String, String>,
    pub fixed: BTreeSet<String>,
    pub state: Option<String>,
    pub past: Past,
    exposure: Option<Exposure>,
}

/// A step deleted the VM's attachment pods, so its disks may be taken from it.
#[derive(Clone, Debug)]
struct Exposure {
    deleted: BTreeSet<String>,
    is_replaced: bool,
    /// How many names its disks had had by then.
    names: usize,
    /// The disks that have taken a write since a replacement ran: a remount takes a moment.
    recovered: BTreeSet<String>,
}

/// The guest's pod UID and the disk's name.
pub type SessionKey = (String, String);

#[derive(Clone, Debug)]
pub struct Session {
    pub consumer: Consumer,
    pub volume: String,
    pub node: String,
    pub device: Device,
    pub last_read: Time,
    pub last_write: Option<Time>,
    /// What the guest last reported, if that was trouble.
    pub trouble: Option<String>,
}

impl World {
    pub fn new(header: Header) -> Self {
        // Where volumes share a claim, the first has it.
        let volumes = header.volumes.iter().rev();
        let volumes = volumes.map(|(name, it)| (it.claim.clone(), name.clone()));
        Self {
            volumes_by_claim: volumes.collect(),
            header,
            ..Default::default()
        }
    }

    pub fn apply(&mut self, record: &Record) {
        self.now = record.t;
        let changed = match &record.event {
            Event::Vm(vm) => keep(&mut self.vms, &vm.uid, vm, "VM"),
            Event::Pod(pod) => {
                self.all_pods.insert(pod.uid.clone(), pod.clone());
                self.end_exposure(pod);
                self.groups.replace(self.pods.get(&pod.uid), pod);
                keep(&mut self.pods, &pod.uid, pod, "pod")
            }
            Event::Claim(claim) => {
                (self.claims_by_uid.entry(&claim.uid)).insert_entry(claim.name.clone());
                keep(&mut self.claims, &claim.name, claim, "claim")
            }
            Event::Pv(pv) => {
                if self
                    .all_pvs
                    .insert(pv.name.clone(), pv.object.clone())
                    .is_none()
                {
                    self.give_handle(&pv.claim, &pv.handle);
                    self.add_marks(&pv.name, &pv.handle);
                }
                let pvs = self.pvs_by_handle.entry(pv.handle.clone());
                pvs.or_default().insert(pv.name.clone());
                keep(&mut self.pvs, &pv.name, pv, "PV")
            }
            Event::Attachment(it) => {
                let changed = keep(&mut self.attachments, &it.name, it, "VolumeAttachment");
                let names = self.attachments_by_pv.entry(it.pv.clone()).or_default();
                match self.attachments.contains_key(&it.name) {
                    true => names.insert(it.name.clone()),
                    false => names.remove(&it.name),
                };
                changed
            }
            Event::NodeVolumes(volumes) => {
                self.nodes.insert(volumes.node.clone(), volumes.clone());
                format!("the volumes of {} changed", volumes.node)
            }
            Event::Call(call) => {
                self.calls.push(call.clone());
                self.in_flight.insert(call.id.clone(), call.clone());
                format!("{} was called", call.method)
            }
            Event::Answer(answer) => self.answer(answer),
            Event::Intent(intent) => {
                self.intend(intent);
                "a step was taken".to_owned()
            }
            event @ (Event::Armed(_)
            | Event::Damage { .. }
            | Event::Hit { .. }
            | Event::Released { .. }) => {
                self.gates.apply(record.t, event);
                "a gate acted".to_owned()
            }
            other => return self.observe(other),
        };
        self.last_change = (record.t, changed);
    }

    fn observe(&mut self, event: &Event) {
        match event {
            Event::Created { consumer, uid } => {
                if let Some(wanted) = self.consumers.get_mut(consumer) {
                    wanted.uid = uid.clone();
                }
            }
            Event::ApiEvent(event) => {
                self.event_reasons.insert(event.reason.clone());
                if event.warning {
                    let warning = format!("{}: {}", event.reason, event.message);
                    self.warnings.insert(event.name.clone(), warning);
                }
            }
            Event::Request { from, call } => self.requests.push((*from, call.clone())),
            Event::Io { node, pod, report } => self.io(node, pod, report),
            Event::Snapshot(it) => drop(self.snapshots.insert(it.node.clone(), it.clone())),
            Event::Broken { reason } => drop(self.broken.get_or_insert_with(|| reason.clone())),
            _ => {}
        }
    }

    fn intend(&mut self, intent: &Intent) {
        let vm = |name: &String| Consumer::Vm(name.clone());
        match intent {
            Intent::Start {
                consumer,
                node,
                disks,
                state,
            } => {
                let mut past = Past::default();
                disks.iter().for_each(|it| past.add(&it.name, &it.volume));
                let named = disks.iter().map(|it| (it.name.clone(), it.volume.clone()));
                let wanted = Wanted {
                    node: node.clone(),
                    disks: named.collect(),
                    fixed: disks.iter().map(|disk| disk.name.clone()).collect(),
                    state: state.clone(),
                    past,
                    ..Default::default()
                };
                self.consumers.insert(consumer.clone(), wanted);
            }
            Intent::Stop(consumer) => self.forget(consumer),
            Intent::DeleteLauncher { vm: name } => self.forget(&vm(name)),
            Intent::Plug { vm: name, disk } => {
                if let Some(wanted) = self.consumers.get_mut(&vm(name)) {
                    wanted.disks.insert(disk.name.clone(), disk.volume.clone());
                    wanted.past.add(&disk.name, &disk.volume);
                }
            }
            Intent::Unplug { vm: owner, name } => {
                if let Some(wanted) = self.consumers.get_mut(&vm(owner)) {
                    wanted.disks.remove(name);
                }
            }
            Intent::DeleteAttachmentPods { vm: name, uids } => {
                if let Some(wanted) = self.consumers.get_mut(&vm(name)) {
                    let mut deleted = wanted
                        .exposure
                        .take()
                        .map(|it| it.deleted)
                        .unwrap_or_default();
                    deleted.extend(uids.iter().cloned());
                    wanted.exposure = Some(Exposure {
                        deleted,
                        is_replaced: false,
                        names: wanted.past.names(),
                        recovered: BTreeSet::new(),
                    });
                }
            }
            Intent::Crash(_) | Intent::Restart(_) => {}
        }
    }

    fn forget(&mut self, consumer: &Consumer) {
        self.consumers.remove(consumer);
        self.sessions
            .retain(|_, session| session.consumer != *consumer);
    }

    fn end_exposure(&mut self, pod: &Change<Pod>) {
        let owner = self.consumers.values_mut().find(|it| it.uid == pod.owner);
        if let Some(exposure) = owner.and_then(|owner| owner.exposure.as_mut())
            && pod.role == Role::Attachment
            && pod.is_running()
            && !exposure.deleted.contains(&pod.uid)
        {
            exposure.is_replaced = true;
        }
    }

    fn io(&mut self, node: &str, pod: &str, report: &IoReport) {
        let key = (pod.to_owned(), report.disk.clone());
        if let Outcome::Read { device, .. } = report.outcome
            && !self.sessions.contains_key(&key)
            && let Some((consumer, Some(volume))) = self.disk_in(pod, report)
        {
            let session = Session {
                consumer: consumer.clone(),
                volume: volume.to_owned(),
                node: node.to_owned(),
                device,
                last_read: self.now,
                last_write: None,
                trouble: None,
            };
            self.sessions.insert(key.clone(), session);
        }
        let Some(session) = self.sessions.get_mut(&key) else {
            return;
        };
        match &report.outcome {
            Outcome::Read { device, .. } => {
                (session.device, session.last_read) = (*device, self.now)
            }
            Outcome::Wrote { .. } => {
                (session.last_write, session.trouble) = (Some(self.now), None);
                let exposure = self
                    .consumers
                    .get_mut(&session.consumer)
                    .and_then(|it| it.exposure.as_mut());
                exposure
                    .filter(|it| it.is_replaced)
                    .map(|it| it.recovered.insert(report.disk.clone()));
            }
            Outcome::Failed { error } => session.trouble = Some(error.clone()),
            Outcome::Foreign { found } => session.trouble = Some(format!("it is {found}")),
            Outcome::Changed { .. } => session.trouble = Some("its data changed".to_owned()),
            Outcome::Closed { .. } => drop(self.sessions.remove(&key)),
        }
    }

    /// The wanted consumer that a pod belongs to.
    pub fn owner_of(&self, pod: &str) -> Option<(&Consumer, &Wanted)> {
        let owner = &self.all_pods.get(pod)?.owner;
        self.consumers
            .iter()
            .find(|(_, wanted)| wanted.uid == *owner)
    }

    /// The consumer that a report is from, and the volume that it is about, if it was ever given one
    /// with that name and identity.
    pub fn disk_in(&self, pod: &str, report: &IoReport) -> Option<(&Consumer, Option<&str>)> {
        let (consumer, wanted) = self.owner_of(pod)?;
        let mut volumes = wanted.past.of(&report.disk).iter().map(|it| it.0.as_str());
        let volume = volumes.rfind(|it| self.identity_of(it) == report.identity);
        Some((consumer, volume))
    }

    /// Whether a step's deletion of the attachment pods excuses trouble with this disk.
    pub fn is_exposed(&self, key: &SessionKey) -> bool {
        self.owner_of(&key.0).is_some_and(|(_, wanted)| {
            wanted.exposure.as_ref().is_some_and(|it| {
                wanted.past.is_among_the_first(it.names, &key.1)
                    && !wanted.fixed.contains(&key.1)
                    && !it.recovered.contains(&key.1)
            })
        })
    }

    /// A step took the disk's node or mount away, and the guest has not opened it since.
    pub fn lacks_its_target(&self, key: &SessionKey) -> bool {
        self.sessions.get(key).is_some_and(|session| {
            let removed = self
                .gates
                .harm(&session.consumer, &key.1, DamageKind::Removed);
            removed.is_some_and(|it| it.is_under_way() || Some(session.last_read) <= it.last_done)
        })
    }

    pub fn was_deleted_by_a_step(&self, pod: &str) -> bool {
        let exposure = self.owner_of(pod).and_then(|(_, it)| it.exposure.as_ref());
        exposure.is_some_and(|it| it.deleted.contains(pod))
    }

    pub fn claim_of(&self, volume: &str) -> &str {
        self.header.volumes.get(volume).map_or("", |it| &it.claim)
    }

    pub fn identity_of(&self, volume: &str) -> &str {
        self.header
            .volumes
            .get(volume)
            .map_or("", |it| &it.identity)
    }

    pub fn handle_of(&self, volume: &str) -> Option<&str> {
        self.handles.get(self.claim_of(volume)).map(String::as_str)
    }

    /// The volume that last had this name in a VM, or else the one that has it in the scenario.
    pub fn volume_of_disk(&self, vm: &Consumer, disk: &str) -> Option<&str> {
        let past = self
            .consumers
            .get(vm)
            .and_then(|it| it.past.of(disk).last());
        past.map(|(volume, _)| volume)
            .or(self
                .header
                .volumes
                .get_key_value(disk)
                .map(|(name, _)| name))
            .map(String::as_str)
    }

    pub fn volume_of_claim(&self, claim: &str) -> Option<&str> {
        self.volumes_by_claim.get(claim).map(String::as_str)
    }

    pub fn volume_of_handle(&self, handle: &str) -> Option<&str> {
        self.volume_of_claim(self.claims_by_handle.get(handle)?)
    }

    pub fn handle_of_pv(&self, pv: &str) -> &str {
        self.all_pvs.get(pv).map_or("", |pv| &pv.handle)
    }

    /// The VM of this name that is wanted, or else one that is still there.
    pub fn vm(&self, name: &str) -> Option<&Change<Vm>> {
        match self.consumers.get(&Consumer::Vm(name.to_owned())) {
            Some(wanted) => self.vms.get(&wanted.uid),
            None => self.vms.values().find(|vm| vm.name == name),
        }
    }
}

fn keep<T: Clone>(
    objects: &mut BTreeMap<String, Change<T>>,
    key: &str,
    change: &Change<T>,
    kind: &str,
) -> String {
    match change.life {
        // A relist tells of an object's end after the beginning of its namesake.
        Life::Gone if objects.get(key).is_some_and(|it| it.uid != change.uid) => None,
        Life::Gone => objects.remove(key),
        _ => objects.insert(key.to_owned(), change.clone()),
    };
    format!("{kind} {} changed", change.name)
}

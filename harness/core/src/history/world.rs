//! The state of a trial after some part of its history. Invariants and waits both read it.

use std::collections::{BTreeMap, BTreeSet};

use plugfest_contract::{Device, IoReport, Outcome};

use super::calls::{Answer, ApiCall, Call};
use super::event::{Event, Header, Record, Snapshot, Time};
use super::gates::Gates;
use super::ledger::Ledger;
use super::objects::{
    Attachment, Change, Claim, ImportPhase, Life, Migration, NodeVolumes, Pod, Pv, VirtualMachine,
    Vm,
};
use super::pods::Pods;
use super::sizes::Expansions;
use super::volumes::Volumes;
use crate::scenario::{Consumer, Desired, Intent, PodPhase, Process, Wanted};

#[derive(Default)]
pub struct World {
    pub header: Header,
    pub now: Time,
    /// When an API object last changed or a call last moved, and which.
    pub last_change: (Time, String),
    pub desired: Desired,
    /// One for each consumer that is to run.
    pub(super) instances: BTreeMap<Consumer, Instance>,
    /// The consumer of every instance that there ever was, by its UID.
    pub consumers_by_uid: BTreeMap<String, Consumer>,
    /// VMs and pods by UID; the other kinds by name. What is gone is not here.
    pub vms: BTreeMap<String, Change<Vm>>,
    pub virtual_machines: BTreeMap<String, Change<VirtualMachine>>,
    /// Every one that there ever was, as last seen, oldest first.
    pub migrations: Vec<Change<Migration>>,
    /// By volume.
    pub imports: BTreeMap<String, ImportPhase>,
    pub pods: Pods,
    pub claims: BTreeMap<String, Change<Claim>>,
    pub pvs: BTreeMap<String, Change<Pv>>,
    pub attachments: BTreeMap<String, Change<Attachment>>,
    /// Their names, by PV.
    pub(super) attachments_by_pv: BTreeMap<String, BTreeSet<String>>,
    /// Every pod that there ever was, as last seen.
    pub all_pods: BTreeMap<String, Change<Pod>>,
    pub volumes: Volumes,
    pub nodes: BTreeMap<String, NodeVolumes>,
    pub snapshots: BTreeMap<String, Snapshot>,
    pub event_reasons: BTreeSet<String>,
    /// The newest warning about each object.
    pub warnings: BTreeMap<String, String>,
    /// The names of the pods whose newest warning is that the container runtime made no sandbox.
    without_a_sandbox: BTreeSet<String>,
    pub calls: Vec<Call>,
    pub requests: Vec<(Process, ApiCall)>,
    pub gates: Gates,
    pub in_flight: BTreeMap<String, Call>,
    pub ledger: Ledger,
    pub expansions: Expansions,
    /// The disks that guests have open.
    pub sessions: BTreeMap<SessionKey, Session>,
    pub broken: Option<String>,
}

#[derive(Default)]
pub(super) struct Instance {
    /// Of its API object; empty until that is created.
    pub uid: String,
    /// The UID of the migration that moves it now, once that has been seen.
    pub migration: Option<String>,
    /// The UIDs of its launchers on the nodes that a migration has not ended on.
    pub left_behind: BTreeSet<String>,
    pub exposure: Option<Exposure>,
    /// A fault has struck the node that its guest's pod is on.
    pub stranded: Option<Stranded>,
}

/// A step deleted the VM's attachment pods, so its disks may be taken from it.
pub(super) struct Exposure {
    pub deleted: BTreeSet<String>,
    pub is_replaced: bool,
    /// How many names its disks had had by then.
    pub names: usize,
    /// The disks that have taken a write since a replacement ran: a remount takes a moment.
    pub recovered: BTreeSet<String>,
}

pub(super) struct Stranded {
    pub pod: String,
    pub is_lost: bool,
}

/// The guest's pod UID and the disk's name.
pub type SessionKey = (String, String);

#[derive(Clone, Debug)]
pub struct Session {
    pub consumer: Consumer,
    pub volume: String,
    pub node: String,
    pub device: Device,
    /// Of a block device, at its last read.
    pub bytes: Option<u64>,
    pub opened: Time,
    pub reads: usize,
    pub last_read: Time,
    /// On a read-only disk, the last that was turned down.
    pub last_write: Option<Time>,
    /// What the guest last reported, if that was trouble.
    pub trouble: Option<String>,
}

impl Session {
    /// The count of the first read that surely begins after the last snapshot. The next may have been under way.
    pub fn first_fresh_read(&self) -> usize {
        self.reads + 2
    }
}

impl World {
    pub fn new(header: Header) -> Self {
        Self {
            volumes: Volumes::new(header.volumes.clone()),
            header,
            ..Default::default()
        }
    }

    pub fn apply(&mut self, record: &Record) {
        self.now = record.t;
        let changed = match &record.event {
            Event::Vm(vm) => keep(&mut self.vms, &vm.uid, vm, "VM"),
            Event::VirtualMachine(it) => {
                keep(&mut self.virtual_machines, &it.name, it, "VirtualMachine")
            }
            Event::Migration(it) => {
                self.see_migration(it);
                format!("migration {} changed", it.name)
            }
            Event::Import { volume, phase } => {
                self.imports.insert(volume.clone(), *phase);
                format!("DataVolume {volume} changed")
            }
            Event::Pod(pod) => {
                self.all_pods.insert(pod.uid.clone(), pod.clone());
                self.end_exposure(pod);
                self.end_stranding(pod);
                self.pods.see(pod);
                format!("pod {} changed", pod.name)
            }
            Event::Claim(claim) => {
                self.volumes.see_claim(claim);
                if let Some(volume) = self.volumes.of_claim(&claim.name)
                    && claim.life == Life::Gone
                    && self.volumes.claim_of(volume) == claim.name
                {
                    self.expansions.forget(volume);
                }
                keep(&mut self.claims, &claim.name, claim, "claim")
            }
            Event::Pv(pv) => {
                self.volumes.see_pv(pv);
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
            | Event::Drain { .. }
            | Event::NodeFault { .. }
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
                self.consumers_by_uid.insert(uid.clone(), consumer.clone());
                if let Some(instance) = self.instances.get_mut(consumer) {
                    instance.uid = uid.clone();
                }
            }
            Event::Migrated { vm, node } => self.end_migration(vm, node),
            Event::ApiEvent(event) => {
                self.event_reasons.insert(event.reason.clone());
                if event.warning {
                    let warning = format!("{}: {}", event.reason, event.message);
                    self.warnings.insert(event.name.clone(), warning);
                    match &*event.reason {
                        "FailedCreatePodSandBox" => {
                            self.without_a_sandbox.insert(event.name.clone())
                        }
                        _ => self.without_a_sandbox.remove(&event.name),
                    };
                }
            }
            Event::Request { from, call } => self.requests.push((*from, call.clone())),
            Event::Io { node, pod, report } => self.io(node, pod, report),
            Event::Snapshot(it) => drop(self.snapshots.insert(it.node.clone(), it.clone())),
            Event::Broken { reason } => drop(self.broken.get_or_insert_with(|| reason.clone())),
            _ => {}
        }
    }

    /// No subject and no driver has a part in that.
    pub fn sandbox_failure(&self) -> Option<String> {
        let mut pending = self
            .pods
            .values()
            .filter(|it| it.phase == PodPhase::Pending);
        let name = &pending
            .find(|it| self.without_a_sandbox.contains(&it.name))?
            .name;
        let warning = self.warnings.get(name)?;
        Some(format!(
            "the container runtime cannot start pod {name}: {warning}"
        ))
    }

    /// Returns what happened, in words.
    fn answer(&mut self, answer: &Answer) -> String {
        let Some(call) = self.in_flight.remove(&answer.id) else {
            return "a call was answered".to_owned();
        };
        let summary = format!("{} answered {}", call.method, answer.code);
        if let Some(handle) = &answer.handle {
            self.volumes.see_handle(&call.volume, handle);
        }
        // An answer can be on its way when the power goes.
        if !self.is_of_a_dead_node(&call) {
            self.ledger.see(call, answer);
        }
        summary
    }

    fn intend(&mut self, intent: &Intent) {
        self.desired.apply(intent);
        match intent {
            Intent::Start { consumer, .. } => {
                drop(self.instances.insert(consumer.clone(), Instance::default()))
            }
            Intent::DeleteAttachmentPods { vm, uids } => {
                self.expose(&Consumer::Vm(vm.clone()), uids)
            }
            Intent::PowerOff(node) => {
                self.ledger.power_off(node);
                self.snapshots.remove(node);
                self.sessions.retain(|_, it| it.node != *node);
                self.strand(node, false);
            }
            Intent::Evict(node) => self.strand(node, true),
            Intent::Resize {
                volume,
                bytes,
                image,
            } => self.expansions.ask(volume, *bytes, *image),
            _ => {}
        }
        let is_to_run = |it: &Consumer| self.desired.consumers.contains_key(it);
        self.instances.retain(|consumer, _| is_to_run(consumer));
        self.sessions.retain(|_, it| is_to_run(&it.consumer));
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
                bytes: None,
                opened: self.now,
                reads: 0,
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
            Outcome::Read {
                device,
                bytes,
                unlabelled,
                ..
            } => {
                (session.device, session.bytes, session.last_read) = (*device, *bytes, self.now);
                session.reads += 1;
                // Its first write comes with a mark in its last block.
                if let Some(bytes) = bytes.filter(|_| unlabelled.is_some()) {
                    self.expansions.see_an_end(&session.volume, bytes);
                }
            }
            Outcome::Extended { bytes } => self.expansions.see_an_end(&session.volume, *bytes),
            Outcome::Wrote { .. } | Outcome::Refused {} => {
                (session.last_write, session.trouble) = (Some(self.now), None);
                let instance = self.instances.get_mut(&session.consumer);
                if let Some(exposure) = instance.and_then(|it| it.exposure.as_mut()) {
                    exposure.see_a_write(&report.disk);
                }
            }
            Outcome::Failed { error, .. } => session.trouble = Some(error.clone()),
            Outcome::Foreign { found, .. } => session.trouble = Some(format!("it is {found}")),
            Outcome::Changed { .. } | Outcome::Damaged { .. } => {
                session.trouble = Some("its data changed".to_owned())
            }
            Outcome::Closed { .. } => drop(self.sessions.remove(&key)),
        }
    }

    /// Of the API object of a consumer that is to run. It is empty until that is created.
    pub fn uid_of(&self, consumer: &Consumer) -> &str {
        self.instances.get(consumer).map_or("", |it| &it.uid)
    }

    pub(super) fn instance_of(&self, pod: &str) -> Option<(&Consumer, &Instance)> {
        let owner = &self.all_pods.get(pod)?.owner;
        (self.instances.iter()).find(|(_, it)| it.uid == *owner && !it.left_behind.contains(pod))
    }

    /// The wanted consumer that a pod belongs to.
    pub fn owner_of(&self, pod: &str) -> Option<(&Consumer, &Wanted)> {
        let (consumer, _) = self.instance_of(pod)?;
        self.desired.consumers.get_key_value(consumer)
    }

    /// The consumer that a report is from, and the volume that it is about, if it was ever given one
    /// with that name and identity.
    pub fn disk_in(&self, pod: &str, report: &IoReport) -> Option<(&Consumer, Option<&str>)> {
        let (consumer, wanted) = self.owner_of(pod)?;
        let mut volumes = wanted.past.of(&report.disk).iter().map(|it| it.0.as_str());
        let volume = volumes.rfind(|it| self.volumes.identity_of(it) == report.identity);
        Some((consumer, volume))
    }

    /// The open disks that another guest has open too.
    pub fn shared_sessions(&self) -> impl Iterator<Item = (&SessionKey, &Session)> {
        let identity = |it: &Session| self.volumes.identity_of(&it.volume);
        let mut users = BTreeMap::<_, usize>::new();
        (self.sessions.values()).for_each(|it| *users.entry(identity(it)).or_default() += 1);
        (self.sessions.iter()).filter(move |it| users[identity(it.1)] > 1)
    }

    /// What tells this trial's paths on a node from everyone else's.
    pub fn marks(&self) -> Vec<String> {
        let pods = self.all_pods.keys();
        self.volumes.marks().chain(pods).cloned().collect()
    }

    /// The volume that last had this name in a VM, or else the one that has it in the scenario.
    pub fn volume_of_disk(&self, vm: &Consumer, disk: &str) -> Option<&str> {
        let wanted = self.desired.consumers.get(vm);
        match wanted.and_then(|it| it.past.of(disk).last()) {
            Some((volume, _)) => Some(volume),
            None => Some(self.header.volumes.get_key_value(disk)?.0),
        }
    }

    /// The VM of this name that is wanted, or else one that is still there.
    pub fn vm(&self, name: &str) -> Option<&Change<Vm>> {
        match self.instances.get(&Consumer::Vm(name.to_owned())) {
            Some(instance) => self.vms.get(&instance.uid),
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

//! The bugs that are open upstream, recognised in any scenario.
//!
//! An invariant alone would hide a new bug behind an old one. So each entry names the kinds of
//! violation that its bug causes, and asks for the bug's trigger in the history. To be recognised is
//! not to be waived: the history's header says which are.

use std::collections::{BTreeMap, BTreeSet};

use crate::history::{Detail, Event, Finding, Intent, Life, Record, Role, Time, World};
use crate::kind::Kind::{self, *};
use crate::scenario::{Component, Consumer, CsiMethod, PodPhase, Point, Process, Verb};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Kubernetes,
    VirtController,
    VirtHandler,
}

struct KnownBug {
    url: &'static str,
    origin: Origin,
    kinds: &'static [Kind],
    is_triggered: fn(&Sighting) -> bool,
}

const BUGS: [KnownBug; 12] = [
    KnownBug {
        url: "https://github.com/kubernetes/kubernetes/issues/121937",
        origin: Origin::Kubernetes,
        kinds: &[StillStaged, StageLeft, MountLeft, LoopDeviceLeft],
        is_triggered: unstage_forgotten,
    },
    KnownBug {
        url: "https://github.com/kubernetes/kubernetes/issues/120150",
        origin: Origin::Kubernetes,
        kinds: &[UnpublishedInUse, UnstagedInUse],
        is_triggered: claim_unreadable,
    },
    KnownBug {
        url: "https://github.com/kubernetes/kubernetes/issues/127004",
        origin: Origin::Kubernetes,
        kinds: &[NotRunning],
        is_triggered: claim_named_twice,
    },
    KnownBug {
        url: "https://github.com/kubernetes/kubernetes/issues/105899",
        origin: Origin::Kubernetes,
        kinds: &[NotStaged, SecondStagingPath],
        is_triggered: two_staging_paths,
    },
    KnownBug {
        url: "https://github.com/kubernetes/kubernetes/pull/120595",
        origin: Origin::Kubernetes,
        kinds: &[NotRunning, DiskNotReady, DiskNotWorking],
        is_triggered: attach_lost_to_a_detach,
    },
    KnownBug {
        url: "https://github.com/kubernetes/kubernetes/pull/124334",
        origin: Origin::Kubernetes,
        kinds: &[SecondNode],
        is_triggered: moved_past_a_failed_detach,
    },
    KnownBug {
        url: "https://github.com/kubernetes/kubernetes/issues/126502",
        origin: Origin::Kubernetes,
        kinds: &[OverAttachLimit],
        is_triggered: scheduled_past_a_detach,
    },
    KnownBug {
        url: "https://github.com/kubevirt/kubevirt/pull/5649",
        origin: Origin::VirtController,
        kinds: &[OnlyListed],
        is_triggered: by_its_kind,
    },
    KnownBug {
        url: "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/vmi/storage.go#L137",
        origin: Origin::VirtController,
        kinds: &[TakenOutAfterFallback],
        is_triggered: by_its_kind,
    },
    KnownBug {
        url: "https://github.com/kubevirt/kubevirt/issues/18177",
        origin: Origin::VirtController,
        // The controller does nothing more for the VM, so it neither adds nor removes a pod.
        kinds: &[
            NoStatus,
            DiskNotReady,
            NotRemoved,
            NotRunning,
            PodLeft,
            StatusEntryLeft,
            VolumeAttachmentLeft,
            NodeStatusLeft,
            AttachLeft,
            StageLeft,
            PublishLeft,
            MountLeft,
            LoopDeviceLeft,
            DiskLeftInLauncher,
            DeviceRuleLeft,
            VolumeLeft,
        ],
        is_triggered: deletion_unobserved,
    },
    KnownBug {
        url: "https://github.com/kubevirt/kubevirt/pull/18044",
        origin: Origin::VirtHandler,
        kinds: &[MountedAgain, MountOfRemovedDisk],
        is_triggered: by_its_kind,
    },
    KnownBug {
        url: "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-handler/vm.go#L2075",
        origin: Origin::VirtHandler,
        kinds: &[MountFromGonePod],
        is_triggered: by_its_kind,
    },
];

/// The addresses of these programs' bugs.
pub fn of(origins: &[Origin]) -> BTreeSet<String> {
    let bugs = BUGS.iter().filter(|it| origins.contains(&it.origin));
    bugs.map(|it| it.url.to_owned()).collect()
}

/// What has happened that can set off a bug. Unless they say otherwise, the sets hold volume handles, some with a node.
#[derive(Default)]
pub(super) struct Triggers {
    /// A node's kubelet died while they were staged there for no pod, and has made no call for them since.
    forgotten: BTreeSet<(String, String)>,
    /// They were published on a node when its kubelet died, each with when it took them up again.
    unclaimed: BTreeMap<(String, String), Option<Time>>,
    /// The gates on kubelet's reads of claims.
    claim_gates: BTreeSet<String>,
    has_missed_a_claim: bool,
    /// Their last VolumeAttachment failed to detach at first.
    slow_to_detach: BTreeSet<String>,
    /// Likewise, but the next VolumeAttachment does not end it: only a detach that works does.
    failed_to_detach: BTreeSet<String>,
    /// The names of the pods that the controller has asked to delete, and that have not begun to go.
    being_deleted: BTreeSet<String>,
    /// The UIDs of the instances that had such a pod go after its launcher.
    unobserved: BTreeSet<String>,
}

/// A violation of one of a bug's kinds.
struct Sighting<'a> {
    triggers: &'a Triggers,
    world: &'a World,
    finding: &'a Finding,
    /// It can have been confirmed later.
    t: Time,
}

impl Triggers {
    /// Returns the address of the bug.
    pub fn recognise(&self, world: &World, finding: &Finding, t: Time) -> Option<&'static str> {
        let sighting = Sighting {
            triggers: self,
            world,
            finding,
            t,
        };
        let explains = |bug: &&KnownBug| {
            // A program of KubeVirt's has its bugs waived wherever it runs, and so is absent otherwise.
            (bug.origin == Origin::Kubernetes || world.header.waived_bugs.contains(bug.url))
                && bug.kinds.contains(&finding.detail.kind())
                && (bug.is_triggered)(&sighting)
        };
        BUGS.iter().find(explains).map(|it| it.url)
    }

    pub fn see(&mut self, world: &World, record: &Record) {
        use CsiMethod::{
            NodePublishVolume, NodeStageVolume, NodeUnpublishVolume, NodeUnstageVolume,
        };
        let is_kubelet = |it: &Process| it.component == Component::Kubelet;
        match &record.event {
            Event::Intent(Intent::Crash(it) | Intent::Restart(it)) if is_kubelet(it) => {
                self.has_missed_a_claim = false;
                // Release 0.1.0 stored no names. These are the ones that a local cluster has.
                let named = world.header.nodes.get(it.node.wrapping_sub(1)).cloned();
                let node = named.unwrap_or(format!("node-{}", it.node));
                let calls = world.in_flight.values();
                let leaving = calls.filter(|it| it.method == NodeUnpublishVolume);
                let leaving = Vec::from_iter(leaving.map(|it| &it.path));
                for (key, held) in world.ledger.held.iter().filter(|(key, _)| key.1 == node) {
                    match held.published.iter().any(|it| !leaving.contains(&it)) {
                        true => drop(self.unclaimed.insert(key.clone(), None)),
                        false if held.staged.is_empty() => {}
                        false => drop(self.forgotten.insert(key.clone())),
                    }
                }
            }
            Event::Call(call)
                if matches!(
                    call.method,
                    NodeStageVolume | NodeUnstageVolume | NodePublishVolume
                ) =>
            {
                let key = (call.volume.clone(), call.node.clone());
                self.forgotten.remove(&key);
                if call.method == NodePublishVolume
                    && let Some(until) = self.unclaimed.get_mut(&key)
                {
                    until.get_or_insert(record.t);
                }
            }
            Event::Armed(gate) => {
                if matches!(&gate.point, Point::Api { verb: Verb::Get, resource, from }
                    if resource == "persistentvolumeclaims" && is_kubelet(from))
                {
                    self.claim_gates.insert(gate.name.clone());
                }
            }
            Event::Request { from, call }
                if from.component == Component::Controller
                    && call.verb == Verb::Delete
                    && call.resource == "pods" =>
            {
                self.being_deleted.insert(call.name.clone());
            }
            Event::Intent(Intent::Restart(it)) if it.component == Component::Controller => {
                self.unobserved.clear()
            }
            Event::Pod(pod) if pod.life != Life::Live && self.being_deleted.remove(&pod.name) => {
                let mut launchers = world.pods.of(&pod.owner, Role::Launcher);
                if pod.role == Role::Attachment && !launchers.any(|it| pod.may_be_on(&it.node)) {
                    self.unobserved.insert(pod.owner.clone());
                }
            }
            Event::Hit { gate, .. } => self.has_missed_a_claim |= self.claim_gates.contains(gate),
            Event::Attachment(it) => {
                let handle = world.volumes.handle_of_pv(&it.pv).to_owned();
                match (it.life, &it.error) {
                    (Life::Terminating, Some(_)) => self.failed_to_detach.insert(handle.clone()),
                    (Life::Gone, _) => self.failed_to_detach.remove(&handle),
                    _ => false,
                };
                match it.life {
                    Life::Live => drop(self.slow_to_detach.remove(&handle)),
                    _ if it.error.is_some() => drop(self.slow_to_detach.insert(handle)),
                    _ => {}
                }
            }
            _ => {}
        }
    }
}

impl Sighting<'_> {
    fn is_about<'a>(&self, handles: impl IntoIterator<Item = &'a String>) -> bool {
        let handle = (self.finding.volume.as_ref()).and_then(|it| self.world.volumes.handle_of(it));
        handles.into_iter().any(|it| Some(it.as_str()) == handle)
    }
}

/// The check that gives this kind has found the trigger already.
fn by_its_kind(_: &Sighting) -> bool {
    true
}

/// virt-controller finds an attachment pod's VM through the launcher. Without that, it goes on expecting the deletion.
fn deletion_unobserved(it: &Sighting) -> bool {
    (it.triggers.unobserved.iter()).any(|uid| it.world.vms.contains_key(uid))
}

fn unstage_forgotten(it: &Sighting) -> bool {
    it.is_about(it.triggers.forgotten.iter().map(|it| &it.0))
}

fn claim_unreadable(it: &Sighting) -> bool {
    let all = it.triggers.unclaimed.iter();
    let unclaimed = all.filter(|(_, until)| until.is_none_or(|until| until > it.t));
    it.triggers.has_missed_a_claim && it.is_about(unclaimed.map(|((handle, _), _)| handle))
}

fn claim_named_twice(it: &Sighting) -> bool {
    let Some(Consumer::Pod(name)) = it.finding.detail.consumer() else {
        return false;
    };
    it.world.header.pods_with_a_claim_twice.contains(name)
        && (it.world.pods.values()).any(|it| it.name == *name && it.phase == PodPhase::Pending)
}

fn two_staging_paths(it: &Sighting) -> bool {
    let (Detail::NotStaged { path, .. } | Detail::SecondStagingPath { path, .. }, Some(volume)) =
        (&it.finding.detail, &it.finding.volume)
    else {
        return false;
    };
    let identity = it.world.volumes.identity_of(volume);
    let volumes = it.world.header.volumes.values();
    let twins = volumes.filter(|it| it.identity == identity);
    // kubelet puts this into the paths of a block volume, and of no other.
    twins.count() > 1 && path.contains("/volumeDevices/")
}

/// Before 1.32 the scheduler counts only the volumes of the pods that are still there.
fn scheduled_past_a_detach(it: &Sighting) -> bool {
    semver::Version::parse(&it.world.header.kubernetes).is_ok_and(|it| it.minor < 32)
}

/// The failure makes the first attachment "uncertain", and such a one does not hold up a second.
fn moved_past_a_failed_detach(it: &Sighting) -> bool {
    it.is_about(&it.triggers.failed_to_detach)
}

/// A pod waits for a disk, and the controller manager has not so much as asked for it.
fn attach_lost_to_a_detach(it: &Sighting) -> bool {
    let (world, slow_to_detach) = (it.world, &it.triggers.slow_to_detach);
    let is_unasked = |claim: &String| {
        let volume = world.volumes.of_claim(claim);
        let handle = volume.and_then(|it| world.volumes.handle_of(it));
        handle.is_some_and(|handle| {
            slow_to_detach.contains(handle)
                && !(world.attachments.values())
                    .any(|it| world.volumes.handle_of_pv(&it.pv) == handle)
        })
    };
    let owner = it.finding.detail.consumer().map(|it| world.uid_of(it));
    world.pods.values().any(|pod| {
        owner == Some(&pod.owner)
            && pod.phase == PodPhase::Pending
            && !pod.node.is_empty()
            && pod.claims.iter().any(is_unasked)
    })
}

//! The records that each invariant needs. An invariant holds on a history that shows nothing, so a
//! record that others say should be there, and is not, makes a trial inconclusive.

use std::collections::{BTreeMap, BTreeSet};

use plugfest_contract::Outcome;
use strum::VariantArray;

use crate::history::{ClaimPhase, Event, Intent, Role, Session, SessionKey, Snapshot, World};
use crate::kind::Invariant;
use crate::scenario::{Consumer, VmPhase, VolumePhase};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
enum Records {
    #[strum(to_string = "the steps that were taken")]
    Steps,
    #[strum(to_string = "what the steps asked for")]
    Intents,
    #[strum(to_string = "the creation of the VMs and pods")]
    Creations,
    #[strum(to_string = "the arming of the gates")]
    Armings,
    #[strum(to_string = "the release of the gates")]
    Releases,
    #[strum(to_string = "the storage classes")]
    Classes,
    #[strum(to_string = "the VMs' status")]
    Vms,
    #[strum(to_string = "the VirtualMachines")]
    VirtualMachines,
    #[strum(to_string = "the migrations")]
    Migrations,
    #[strum(to_string = "the ends of the migrations")]
    Moves,
    #[strum(to_string = "the phases of the DataVolumes")]
    Imports,
    #[strum(to_string = "the pods' status")]
    Pods,
    #[strum(to_string = "the claims' status")]
    Claims,
    #[strum(to_string = "the PVs")]
    Pvs,
    #[strum(to_string = "the VolumeAttachments")]
    Attachments,
    #[strum(to_string = "the volumes in the Nodes' status")]
    NodeVolumes,
    #[strum(to_string = "Kubernetes' events")]
    Events,
    #[strum(to_string = "the CSI calls")]
    Calls,
    #[strum(to_string = "the answers to the calls of a `contract` step")]
    Tests,
    #[strum(to_string = "the guests' reads")]
    Reads,
    #[strum(to_string = "the guests' writes")]
    Writes,
    #[strum(to_string = "a look at the nodes at rest, and one after the clean-up")]
    Snapshots,
    #[strum(to_string = "a look at the nodes that finds the disks in use")]
    Resources,
    #[strum(to_string = "a look at the storage")]
    Backend,
}

fn needs(invariant: Invariant) -> &'static [Records] {
    use Records::*;
    match invariant {
        Invariant::NoSyncFailed => &[Vms, Events, VirtualMachines],
        Invariant::NoOrphans => &[
            Pods,
            Pvs,
            Attachments,
            NodeVolumes,
            Snapshots,
            Resources,
            Backend,
        ],
        Invariant::StaysAttached => &[Pods, Attachments, Reads, Writes, Snapshots],
        Invariant::DataIntact => &[Reads, Writes, Imports],
        Invariant::AsRequested => &[Reads],
        Invariant::OneWriter => &[Intents, Pods, Writes],
        Invariant::BoundedChurn => &[Intents, Pods],
        Invariant::FreshPodUid => &[Vms, Pods],
        Invariant::PhaseOrder => &[Vms, Pods, Snapshots, Resources],
        Invariant::ClaimBeforeLaunch => &[Classes, Claims, Pods],
        Invariant::CsiOrder => &[Calls],
        Invariant::CsiContract => &[Calls, Tests],
        Invariant::Converges => &[
            Steps, Intents, Creations, Armings, Releases, Vms, Pods, Claims, Migrations, Moves,
        ],
    }
}

/// The runner records a move before it takes the instance's next version.
fn has_moved_unrecorded(world: &World, uid: &str) -> bool {
    let (Some(old), Some(vm)) = (world.vms.get(uid), world.consumers_by_uid.get(uid)) else {
        return false;
    };
    let placement = world.desired.consumers.get(vm).map(|it| &it.placement);
    world.uid_of(vm) == uid
        && !old.node.is_empty()
        && placement.is_some_and(|it| it.is_moving() && it.node() != old.node)
}

#[derive(Default)]
pub(super) struct Evidence {
    due: BTreeSet<Records>,
    seen: BTreeSet<Records>,
    /// Due at a moment that has passed.
    missed: BTreeSet<Records>,
    /// Whether a snapshot has come since the last step or milestone.
    has_looked: bool,
    /// A class alone may be of a provisioner that is no CSI driver.
    is_of_csi: bool,
    has_made_an_event: bool,
    /// The open disks, and whether a snapshot of their node has found nothing at all.
    unseen: BTreeMap<SessionKey, bool>,
}

impl Evidence {
    /// `world` does not have `event` in it yet.
    pub fn see(&mut self, world: &World, event: &Event) {
        use Records::*;
        self.is_of_csi |= matches!(event, Event::Pv(it) if !it.handle.is_empty());
        if let Event::Vm(new) = event
            && has_moved_unrecorded(world, &new.uid)
        {
            self.missed.insert(Moves);
        }
        let of_a_disk: &[_] = match world.header.driver.attaches && self.is_of_csi {
            true => &[Pods, Claims, Pvs, Calls, Reads, Attachments, NodeVolumes],
            false => &[Pods, Claims, Pvs, Calls, Reads],
        };
        let (seen, due): (_, &[_]) = match event {
            Event::Step { text, .. } => (Steps, of_a_step(text)),
            Event::Intent(Intent::Start { .. }) => (Intents, &[Creations]),
            Event::Intent(Intent::AddToTemplate { .. }) => (Intents, &[VirtualMachines]),
            Event::Intent(Intent::Migrate { .. }) => (Intents, &[Migrations]),
            Event::Intent(Intent::PowerOff(node)) => {
                let is_there =
                    |pod: &str| world.all_pods.get(pod).is_some_and(|it| it.node == *node);
                self.unseen.retain(|(pod, _), _| !is_there(pod));
                (Intents, &[])
            }
            Event::Intent(_) => (Intents, &[]),
            Event::VirtualMachine(_) => (VirtualMachines, &[]),
            Event::Migration(_) => (Migrations, &[Vms]),
            Event::Import { .. } => (Imports, &[Claims]),
            Event::Pod(pod) if pod.role == Role::Importer => (Pods, &[Imports]),
            Event::Created { consumer, .. } => match consumer {
                Consumer::Vm(_) => (Creations, &[Intents, Vms]),
                Consumer::Pod(_) => (Creations, &[Intents, Pods]),
            },
            Event::Armed(_)
            | Event::Damage { .. }
            | Event::Drain { .. }
            | Event::NodeFault { .. } => (Armings, &[Releases]),
            Event::Released { .. } => (Releases, &[Armings]),
            Event::Class { .. } => (Classes, &[]),
            Event::Vm(vm) if vm.entries.values().any(|it| it.phase == VolumePhase::Ready) => {
                self.due.insert(Writes);
                (Vms, of_a_disk)
            }
            Event::Vm(vm) if vm.phase == VmPhase::Running => (Vms, &[Creations, Pods]),
            Event::Vm(_) => (Vms, &[Creations]),
            Event::Pod(pod) if pod.is_running() => {
                // A stored history of 0.1.0 keeps its verdict unless it shows that an event was made.
                let has_events = self.has_made_an_event || world.header.backend.is_some();
                self.due.extend(has_events.then_some(Events));
                let has_disks = pod.role == Role::Plain && world.owner_of(&pod.uid).is_some();
                (Pods, if has_disks { of_a_disk } else { &[Creations] })
            }
            Event::Pod(_) => (Pods, &[Creations]),
            Event::Claim(it) if it.phase == ClaimPhase::Bound => (Claims, &[Classes, Pvs]),
            Event::Claim(_) => (Claims, &[Classes]),
            Event::Pv(_) => (Pvs, &[Claims, Calls]),
            Event::Attachment(_) => (Attachments, &[]),
            Event::NodeVolumes(_) => (NodeVolumes, &[]),
            Event::ApiEvent(_) => (Events, &[]),
            Event::Request { call, .. } => {
                return self.has_made_an_event |= call.resource == "events";
            }
            Event::Call(_) => (Calls, &[]),
            Event::Tested { .. } => (Tests, &[]),
            Event::Backend { .. } => (Backend, &[]),
            Event::Io { pod, report, .. } => match report.outcome {
                Outcome::Read { .. } => {
                    // A pod can be deleted before its guest's first write, which comes before a second read.
                    let is_open = world
                        .sessions
                        .contains_key(&(pod.clone(), report.disk.clone()));
                    self.due.extend(is_open.then_some(Writes));
                    (Reads, of_a_disk)
                }
                Outcome::Wrote { .. } | Outcome::Refused {} => {
                    self.confirm(&(pod.clone(), report.disk.clone()));
                    (Writes, of_a_disk)
                }
                Outcome::Extended { .. } => (Writes, of_a_disk),
                Outcome::Closed { .. } => {
                    self.unseen.remove(&(pod.clone(), report.disk.clone()));
                    return;
                }
                // Trouble is a violation or has an excuse, and stands for both.
                _ => return self.seen.extend([Reads, Writes]),
            },
            Event::Snapshot(snapshot) => return self.look(world, snapshot),
            Event::Rest { .. } | Event::Cleaned {} => {
                world.sessions.keys().for_each(|it| self.confirm(it));
                let has_looked = std::mem::take(&mut self.has_looked);
                return self.missed.extend((!has_looked).then_some(Snapshots));
            }
            _ => return,
        };
        self.has_looked &= seen != Steps;
        self.seen.insert(seen);
        self.due.extend(due);
    }

    /// A node on which a guest has a published disk open holds at least a mount of it.
    fn look(&mut self, world: &World, snapshot: &Snapshot) {
        self.has_looked = true;
        for (key, it) in world
            .sessions
            .iter()
            .filter(|it| it.1.node == snapshot.node)
        {
            let handle = world.volumes.handle_of(&it.volume).unwrap_or_default();
            let held = world.ledger.held.get(&(handle.to_owned(), it.node.clone()));
            let is_published = !world.sees_calls()
                || (held.is_some_and(|it| !it.published.is_empty()) && world.in_flight.is_empty());
            if it.opened < snapshot.began {
                let is_blind =
                    snapshot.resources.is_empty() && is_published && !world.is_exposed(key);
                self.unseen.insert(key.clone(), is_blind);
                self.seen.insert(Records::Resources);
            }
        }
    }

    /// The disk was still in use after the last snapshot.
    fn confirm(&mut self, key: &SessionKey) {
        let is_blind = self.unseen.get(key) == Some(&true);
        self.missed.extend(is_blind.then_some(Records::Resources));
    }

    /// One look while a disk is in use shows that the later ones would find what is left.
    pub fn needs_snapshot(&self, world: &World) -> bool {
        let is_in_use = |it: &Session| it.last_write > Some(it.opened);
        !self.seen.contains(&Records::Resources) && world.sessions.values().any(is_in_use)
    }

    /// For a history that has come to its end.
    pub fn lack(&self, world: &World) -> Option<String> {
        let header = &world.header;
        let is_lacking = |it: &&Records| match it {
            Records::Resources if header.nodes_not_checked.is_some() => false,
            Records::Steps => !self.seen.contains(it),
            Records::Backend => header.backend.is_some() && !self.seen.contains(it),
            it => self.missed.contains(it) || (self.due.contains(it) && !self.seen.contains(it)),
        };
        let checked = Invariant::VARIANTS.iter();
        let mut checked = checked.filter(|it| !header.not_checked.contains_key(it));
        checked.find_map(|invariant| {
            let records = needs(*invariant).iter().find(is_lacking)?;
            Some(format!(
                "{invariant} needs {records}, which the history lacks"
            ))
        })
    }
}

/// A step's text begins with its key in the scenario's file.
fn of_a_step(text: &str) -> &'static [Records] {
    match text.split_once(':').unwrap_or_default().0 {
        "hold" | "fail" | "lose" | "duplicate" | "damage" | "drain" | "partition"
        | "outOfService" | "release" => &[Records::Armings],
        "start" | "pod" | "restart" | "resize" => &[Records::Intents],
        "contract" => &[Records::Tests],
        _ => &[],
    }
}

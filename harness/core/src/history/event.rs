//! The lines of a history. This is a stored format: fields may be added with defaults, but none may
//! change its meaning.

use std::collections::{BTreeMap, BTreeSet};

use plugfest_contract::Device;
use plugfest_contract::IoReport;
use serde::{Deserialize, Serialize};

use super::calls::{Answer, ApiCall, Call, Filesystem, Mount};
use super::objects::{
    ApiEvent, Attachment, Change, Claim, ImportPhase, Migration, NodeVolumes, Pod, Pv,
    VirtualMachine, Vm,
};
use crate::kind::Invariant;
use crate::rule::{GrpcCode, Rule};
use crate::scenario::{Consumer, DamageKind, Disk, Gate, Intent, Process, Subject, Waiver};

pub const VERSION: u32 = 1;

/// Milliseconds since the trial began.
pub type Time = u64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub t: Time,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    pub version: u32,
    pub trial: String,
    /// The scenario's file.
    pub file: String,
    pub kubernetes: String,
    pub subject: Subject,
    /// The bug that was put back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub defect: Option<String>,
    #[serde(default)]
    pub driver: Driver,
    pub volumes: BTreeMap<String, VolumeInfo>,
    pub allow: Vec<Waiver>,
    /// Those that apply to this release and subject.
    pub known_failures: Vec<Waiver>,
    /// The addresses of the bugs that count as known failures wherever they are recognised.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub waived_bugs: BTreeSet<String>,
    /// The nodes' names, in the order of the scenario's numbers for them.
    #[serde(default)]
    pub nodes: Vec<String>,
    /// The plain pods that name one claim twice.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub pods_with_a_claim_twice: BTreeSet<String>,
    /// What this run has no means to check, and why.
    pub not_checked: BTreeMap<Invariant, String>,
    /// What is left out of an invariant that is checked otherwise, and why.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub partly_checked: BTreeMap<Invariant, String>,
    /// Why the snapshots are empty, so that `no-orphans` knows only what the API server does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes_not_checked: Option<String>,
    /// Nothing in a history of release 0.1.0, which has no [`Event::Backend`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backend: Option<BackendView>,
}

/// How plugfest sees what the storage holds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum BackendView {
    #[strum(
        to_string = "not seen: the driver has no ListVolumes that can be called, and its file has no inventory"
    )]
    Unseen,
    #[strum(to_string = "seen through ListVolumes")]
    ListVolumes,
    #[strum(to_string = "seen through its inventory")]
    Inventory,
}

/// What the driver, or its file, says of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Driver {
    pub attaches: bool,
    pub stages: bool,
    /// So a new block volume reads as noise.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub encrypts: bool,
    /// It expands only a volume that no node has.
    #[serde(
        default,
        rename = "expandsOffline",
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub expands_offline: bool,
    /// How many volumes a node takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VolumeInfo {
    pub claim: String,
    /// What guests stamp on it. Two volumes with one disk have one identity.
    pub identity: String,
    /// What its claim asks for. Release 0.1.0 stored no sizes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    /// A step deletes or changes its PV, which can leave its disk behind.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_tampered_with: bool,
    /// It is a DataVolume.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_imported: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    Step {
        line: usize,
        text: String,
    },
    /// Recorded before it is acted on, so that no effect comes before it.
    Intent(Intent),
    /// The API object of a consumer that was just started.
    Created {
        consumer: Consumer,
        uid: String,
    },
    /// The VM is on this node: a migration has ended, in whatever way, or it has started elsewhere than declared.
    Migrated {
        vm: String,
        node: String,
    },
    Class {
        name: String,
        waits_for_consumer: bool,
    },
    Vm(Change<Vm>),
    VirtualMachine(Change<VirtualMachine>),
    Migration(Change<Migration>),
    /// Recorded before the DataVolume says so.
    Import {
        volume: String,
        phase: ImportPhase,
    },
    Pod(Change<Pod>),
    Claim(Change<Claim>),
    Pv(Change<Pv>),
    Attachment(Change<Attachment>),
    NodeVolumes(NodeVolumes),
    ApiEvent(ApiEvent),
    /// A watch began anew, so the versions between these two were not seen.
    Relisted {
        after: u64,
        until: u64,
    },
    Call(Call),
    Answer(Answer),
    /// The driver's answer to a call that a `contract` step made, to test this rule.
    Tested {
        rule: Rule,
        volume: String,
        code: GrpcCode,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        message: String,
        /// What is wrong with the answer's content, or with the call's effect.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        flaw: Option<String>,
    },
    /// A `contract` step has left out some of its rules.
    Untested {
        what: String,
    },
    /// A `contract` step has published a filesystem.
    Mounted {
        volume: String,
        asked: Mount,
        found: Filesystem,
    },
    /// A request that went through an API gate.
    Request {
        from: Process,
        call: ApiCall,
    },
    Armed(Gate),
    /// Recorded before it is done. It counts as a gate that is armed.
    Damage {
        gate: String,
        vm: String,
        disk: Disk,
        harm: DamageKind,
    },
    /// Likewise.
    Drain {
        gate: String,
        node: String,
    },
    /// Likewise, for a partition or the out-of-service taint.
    NodeFault {
        gate: String,
        node: String,
    },
    /// The image on a filesystem volume could not be given its new size.
    NoRoom {
        volume: String,
        bytes: u64,
        error: String,
    },
    /// A gate acted on this.
    Hit {
        gate: String,
        what: String,
    },
    Released {
        gate: String,
    },
    /// The trial did not do what its scenario says, so it cannot pass. What it saw still counts.
    Doubt {
        reason: String,
        /// It did, but a starved machine made a wait end late.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        starved: bool,
    },
    Io {
        node: String,
        pod: String,
        report: IoReport,
    },
    Snapshot(Snapshot),
    /// A wait ran out, or a demand was not met.
    Unmet {
        line: usize,
        expected: String,
        seen: String,
        volume: Option<String>,
    },
    /// The steps from this line on were not taken.
    Skipped {
        line: usize,
    },
    /// The end of the wait for rest. `busy` says what still moved.
    Rest {
        busy: Option<String>,
    },
    CleanUp {},
    /// The end of the wait after the consumers were deleted.
    Cleaned {},
    /// The end of the wait after the claims and PVs had gone. The storage still has these entries,
    /// each with the volume that it names.
    Backend {
        entries: Vec<(String, String)>,
    },
    /// The environment broke or the record has a gap: nothing after this is evidence.
    Broken {
        reason: String,
    },
    End {},
}

/// What one node holds of this trial's, at some moment between `began` and its arrival. All that
/// the node's guests reported before that moment comes earlier in the history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub node: String,
    pub began: Time,
    #[serde(rename = "things")]
    pub resources: Vec<NodeResource>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NodeResource {
    Mount {
        path: String,
    },
    /// A disk in a launcher: a device node, or else a mounted image.
    Target {
        pod: String,
        name: String,
        device: Option<Device>,
    },
    Rule {
        pod: String,
        device: Device,
    },
    Loop {
        name: String,
        backing: String,
    },
}

impl Event {
    /// Changes each text that a driver can have put its own words into.
    pub fn edit_messages(&mut self, edit: impl Fn(&str) -> String) {
        let message = match self {
            Self::Backend { entries } => {
                return entries.iter_mut().for_each(|it| it.1 = edit(&it.1));
            }
            Self::Tested { message, flaw, .. } => {
                *flaw = flaw.as_deref().map(&edit);
                Some(message)
            }
            Self::Answer(it) => Some(&mut it.message),
            Self::ApiEvent(it) => Some(&mut it.message),
            Self::Attachment(it) => it.object.error.as_mut(),
            Self::Broken { reason } | Self::Doubt { reason, .. } => Some(reason),
            Self::Unmet { seen, .. } => Some(seen),
            _ => None,
        };
        if let Some(message) = message {
            *message = edit(message);
        }
    }
}

//! What the history keeps of each API object: the part that invariants judge.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::scenario::{MigrationPhase, PodPhase, VmPhase, VolumePhase};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change<T> {
    pub name: String,
    pub uid: String,
    /// The `resourceVersion`. One etcd numbers all kinds in one sequence.
    pub version: u64,
    #[serde(default)]
    pub life: Life,
    #[serde(flatten)]
    pub object: T,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Life {
    #[default]
    Live,
    Terminating,
    Gone,
}

impl<T> std::ops::Deref for Change<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.object
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vm {
    pub phase: VmPhase,
    /// The hotplug volumes of its spec: name to claim.
    pub wants: BTreeMap<String, String>,
    /// The hotplug entries of its status, by name.
    pub entries: BTreeMap<String, Entry>,
    /// The reason and message of `Synchronized=False`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsynchronized: Option<String>,
    /// Empty until its launcher runs, and in a history of release 0.1.0.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub node: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VirtualMachine {
    /// The hotplug volumes of its template: name to claim.
    pub wants: BTreeMap<String, String>,
    /// The names of the disks that have a request which is not carried out yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<String>,
    /// The message of that condition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restart_required: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Migration {
    pub vm: String,
    pub phase: MigrationPhase,
    /// The scenario's name for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub called: Option<String>,
    /// The subject has made it, and no step.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_evacuation: bool,
}

impl Change<Migration> {
    pub fn has_ended(&self) -> bool {
        self.phase >= MigrationPhase::Succeeded || self.life == Life::Gone
    }
}

/// Of a DataVolume.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum ImportPhase {
    Pending,
    WaitForFirstConsumer,
    PendingPopulation,
    PVCBound,
    ImportScheduled,
    ImportInProgress,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub claim: String,
    pub phase: VolumePhase,
    #[serde(default)]
    pub target: String,
    #[serde(default)]
    pub reason: String,
    #[serde(default)]
    pub pod_name: String,
    #[serde(default)]
    pub pod_uid: String,
}

impl Vm {
    pub fn is_wanted(&self, name: &str, entry: &Entry) -> bool {
        self.wants.get(name) == Some(&entry.claim)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pod {
    pub role: Role,
    /// The UID of its VM, or its own for a plain pod.
    pub owner: String,
    pub phase: PodPhase,
    pub ready: bool,
    #[serde(default)]
    pub node: String,
    /// The claims that it holds.
    pub claims: BTreeSet<String>,
    /// Those of them that it only lists. They stay attached, and kubelet sets none of them up.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unmounted: BTreeSet<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    Launcher,
    Attachment,
    Trigger,
    Plain,
    Importer,
}

impl Change<Pod> {
    pub fn is_running(&self) -> bool {
        self.life == Life::Live && self.phase == PodPhase::Running
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, PodPhase::Succeeded | PodPhase::Failed)
    }

    /// One that has no node yet may still go there.
    pub fn may_be_on(&self, node: &str) -> bool {
        self.node.is_empty() || self.node == node
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub phase: ClaimPhase,
    #[serde(default)]
    pub class: String,
    #[serde(default)]
    pub pv: String,
    /// Where the scheduler wants its volume.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub node: String,
    /// Its `status.capacity`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// It has the condition `FileSystemResizePending`.
    #[serde(
        default,
        rename = "awaitsNode",
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub awaits_node: bool,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
pub enum ClaimPhase {
    Pending,
    Bound,
    Lost,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pv {
    pub claim: String,
    pub handle: String,
    pub phase: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub pv: String,
    pub node: String,
    pub attached: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// The handles in a Node's status.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeVolumes {
    pub node: String,
    pub attached: BTreeSet<String>,
    pub in_use: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApiEvent {
    /// The kind and the name of the object that it is about.
    pub kind: String,
    pub name: String,
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

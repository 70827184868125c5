//! `VirtualMachineInstance`, and its status.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Condition, Conditions, MigrationState, SYNCHRONIZED, Spec, is_default};

super::kind!(
    Vmi,
    "VirtualMachineInstance",
    "virtualmachineinstances",
    Spec,
    Status
);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub phase: VmPhase,
    pub node_name: String,
    /// Launcher pod UID to node name.
    pub active_pods: BTreeMap<String, String>,
    pub conditions: Conditions,
    pub volume_status: Vec<VolumeStatus>,
    #[serde(skip_serializing_if = "is_default")]
    pub migration_state: Option<MigrationState>,
    /// An eviction has asked it to leave this node.
    #[serde(skip_serializing_if = "is_default")]
    pub evacuation_node_name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum VmPhase {
    #[default]
    Pending,
    Scheduling,
    Scheduled,
    Running,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeStatus {
    pub name: String,
    /// The device's name in the guest; empty until it is there.
    pub target: String,
    pub phase: VolumePhase,
    pub reason: String,
    pub message: String,
    pub hotplug_volume: AttachPod,
    pub persistent_volume_claim_info: ClaimInfo,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AttachPod {
    #[serde(rename = "attachPodName", skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Empty unless that pod is ready.
    #[serde(rename = "attachPodUID", skip_serializing_if = "String::is_empty")]
    pub uid: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimInfo {
    pub claim_name: String,
    pub volume_mode: VolumeMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum VolumeMode {
    Block,
    #[default]
    Filesystem,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum VolumePhase {
    #[default]
    Pending,
    Bound,
    AttachedToNode,
    MountedToPod,
    Ready,
    UnMountedFromPod,
    Detaching,
}

impl VolumePhase {
    /// The mounter may have acted on the volume, so only the mounter may say that it is done.
    pub fn is_with_mounter(self) -> bool {
        self == Self::AttachedToNode || self.is_mounted()
    }

    pub fn is_mounted(self) -> bool {
        matches!(self, Self::MountedToPod | Self::Ready)
    }
}

impl VolumeStatus {
    pub fn claim(&self) -> &str {
        &self.persistent_volume_claim_info.claim_name
    }

    pub fn enter(&mut self, phase: VolumePhase, reason: &str, message: String) {
        self.phase = phase;
        self.reason = reason.to_owned();
        self.message = message;
    }
}

impl Status {
    pub fn sync_failure(&self) -> Option<&Condition> {
        self.conditions.if_false(SYNCHRONIZED)
    }

    /// Sets `Synchronized=False` to this reason and message, or removes it.
    pub fn set_sync_failure(&mut self, failure: Option<(&str, String)>) {
        let state = failure.map(|(reason, message)| (false, reason, message));
        self.conditions.set(SYNCHRONIZED, state);
    }

    /// One that is handed off and not completed.
    pub fn migration(&self) -> Option<&MigrationState> {
        self.migration_state.as_ref().filter(|it| !it.completed)
    }

    /// The hotplugged volumes that the guest may have open.
    pub fn mounted(&self) -> impl Iterator<Item = &VolumeStatus> {
        (self.volume_status.iter()).filter(|it| it.phase.is_mounted())
    }
}

impl Vmi {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    pub fn has_ended(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
            || matches!(self.status.phase, VmPhase::Succeeded | VmPhase::Failed)
    }

    pub fn state_claim(&self) -> Option<String> {
        let persistent = self.spec.domain.devices.tpm.persistent;
        persistent.then(|| plugfest_contract::layout::state_claim(self.name()))
    }

    /// The volumes that the launcher pod itself lists, as name and claim.
    pub fn fixed_volumes(&self) -> Vec<(String, String)> {
        let boot = (self.spec.volumes.iter())
            .filter(|volume| !volume.is_hotpluggable())
            .map(|volume| (volume.name.clone(), volume.claim().to_owned()));
        let state = self.state_claim();
        let state = state.map(|claim| (plugfest_contract::layout::STATE_VOLUME.to_owned(), claim));
        boot.chain(state).collect()
    }

    /// What the guest stamps on a disk: its serial, or else a name for its claim.
    pub fn identities(&self) -> impl Fn(&str, &str) -> String {
        let disks = self.spec.domain.devices.disks.iter();
        let serials =
            BTreeMap::from_iter(disks.filter_map(|it| Some((&*it.name, it.serial.as_ref()?))));
        move |name, claim| match serials.get(name) {
            Some(serial) => (*serial).clone(),
            None => plugfest_contract::layout::identity(self.namespace(), claim),
        }
    }
}

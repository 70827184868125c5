//! `VirtualMachineInstance`, with KubeVirt's field names, phases and reasons.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::TypeMeta;
use serde::{Deserialize, Serialize};

pub const GROUP: &str = "reference.plugfest.test";
/// The condition that is `False` while a VM cannot be brought to its wanted state.
pub const SYNCHRONIZED: &str = "Synchronized";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vmi {
    #[serde(flatten)]
    pub types: Option<TypeMeta>,
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

impl k8s_openapi::Resource for Vmi {
    const API_VERSION: &'static str = "reference.plugfest.test/v1";
    const GROUP: &'static str = GROUP;
    const KIND: &'static str = "VirtualMachineInstance";
    const VERSION: &'static str = "v1";
    const URL_PATH_SEGMENT: &'static str = "virtualmachineinstances";
    type Scope = k8s_openapi::NamespaceResourceScope;
}

impl k8s_openapi::Metadata for Vmi {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub node_selector: BTreeMap<String, String>,
    pub domain: Domain,
    pub volumes: Vec<Volume>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Domain {
    pub devices: Devices,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Devices {
    pub disks: Vec<Disk>,
    pub tpm: Tpm,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tpm {
    pub persistent: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Disk {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serial: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub name: String,
    pub persistent_volume_claim: ClaimSource,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSource {
    pub claim_name: String,
    pub hotpluggable: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub phase: VmPhase,
    pub node_name: String,
    /// Launcher pod UID to node name.
    pub active_pods: BTreeMap<String, String>,
    pub conditions: Vec<Condition>,
    pub volume_status: Vec<VolumeStatus>,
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
#[serde(default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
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

impl Volume {
    pub fn claim(&self) -> &str {
        &self.persistent_volume_claim.claim_name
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

impl Spec {
    pub fn hotplug_volumes(&self) -> impl Iterator<Item = &Volume> {
        (self.volumes.iter()).filter(|volume| volume.persistent_volume_claim.hotpluggable)
    }

    /// The claim counts as well as the name: a name that comes back with another claim is another
    /// volume.
    pub fn wants(&self, name: &str, claim: &str) -> bool {
        (self.hotplug_volumes()).any(|volume| volume.name == name && volume.claim() == claim)
    }
}

impl Status {
    pub fn sync_failure(&self) -> Option<&Condition> {
        (self.conditions.iter()).find(|it| it.kind == SYNCHRONIZED && it.status == "False")
    }

    /// Sets `Synchronized=False` to this reason and message, or removes it.
    pub fn set_sync_failure(&mut self, failure: Option<(&str, String)>) {
        self.conditions.retain(|it| it.kind != SYNCHRONIZED);
        self.conditions
            .extend(failure.map(|(reason, message)| Condition {
                kind: SYNCHRONIZED.to_owned(),
                status: "False".to_owned(),
                reason: reason.to_owned(),
                message,
            }));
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
            .filter(|volume| !volume.persistent_volume_claim.hotpluggable)
            .map(|volume| (volume.name.clone(), volume.claim().to_owned()));
        let state = self.state_claim();
        let state = state.map(|claim| (plugfest_contract::layout::STATE_VOLUME.to_owned(), claim));
        boot.chain(state).collect()
    }

    /// What the guest stamps on a disk: its serial, or else a name for its claim.
    pub fn identity_of(&self, name: &str, claim: &str) -> String {
        let disks = &self.spec.domain.devices.disks;
        (disks.iter().find(|disk| disk.name == name))
            .and_then(|disk| disk.serial.clone())
            .unwrap_or_else(|| plugfest_contract::layout::identity(self.namespace(), claim))
    }
}

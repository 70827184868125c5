//! `VirtualMachine`: a template, and a rule for when it is to have an instance.

use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::{Conditions, Disk, Source, Spec};

super::kind!(
    VirtualMachine,
    "VirtualMachine",
    "virtualmachines",
    VirtualMachineSpec,
    VirtualMachineStatus
);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VirtualMachineSpec {
    pub run_strategy: RunStrategy,
    pub template: Template,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Template {
    pub metadata: ObjectMeta,
    pub spec: Spec,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RunStrategy {
    Always,
    RerunOnFailure,
    Manual,
    Once,
    #[default]
    Halted,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VirtualMachineStatus {
    /// The last that the controller has acted on.
    pub run_strategy: Option<RunStrategy>,
    pub state_change_requests: Vec<StateChangeRequest>,
    pub volume_requests: Vec<VolumeRequest>,
    pub conditions: Conditions,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action")]
pub enum StateChangeRequest {
    Start,
    /// Only the instance with this UID.
    Stop {
        uid: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum VolumeRequest {
    #[serde(rename = "addVolumeOptions", rename_all = "camelCase")]
    Add {
        name: String,
        disk: Disk,
        volume_source: Source,
    },
    #[serde(rename = "removeVolumeOptions")]
    Remove { name: String },
}

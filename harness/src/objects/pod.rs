//! Pods, and events.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::metadata::{Conditions, Metadata};
use crate::scenario::PodPhase;

#[derive(Clone, Deserialize)]
pub struct Pod {
    pub metadata: Metadata,
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: Option<String>,
    pub containers: Vec<Container>,
    #[serde(default)]
    pub volumes: Vec<Volume>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub image: String,
    #[serde(default)]
    pub volume_mounts: Vec<Mount>,
    #[serde(default)]
    pub volume_devices: Vec<Device>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mount {
    pub name: String,
    pub mount_path: String,
    pub sub_path: Option<String>,
}

#[derive(Clone, Deserialize)]
pub struct Device {
    pub name: String,
}

/// Of a pod or a VM.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    pub name: String,
    pub persistent_volume_claim: Option<ClaimSource>,
    pub host_path: Option<HostPath>,
    pub empty_dir: Option<IgnoredAny>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimSource {
    pub claim_name: String,
    pub hotpluggable: Option<bool>,
}

#[derive(Clone, Deserialize)]
pub struct HostPath {
    pub path: String,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: PodPhase,
    pub message: Option<String>,
    #[serde(default)]
    pub conditions: Conditions,
    #[serde(default)]
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    pub ready: bool,
    pub restart_count: u32,
    #[serde(rename = "containerID")]
    pub container_id: Option<String>,
    pub state: ContainerState,
}

#[derive(Clone, Deserialize)]
pub struct ContainerState {
    pub waiting: Option<Reason>,
    pub running: Option<IgnoredAny>,
    pub terminated: Option<Reason>,
}

#[derive(Clone, Deserialize)]
pub struct Reason {
    pub reason: Option<String>,
    pub message: Option<String>,
}

impl Pod {
    pub fn status_of(&self, container: &str) -> Option<&ContainerStatus> {
        (self.status.container_statuses.iter()).find(|it| it.name == container)
    }

    /// Its id.
    pub fn running_container(&self, container: &str) -> Option<String> {
        let status = (self.status_of(container)).filter(|it| it.state.running.is_some())?;
        Some(
            status
                .container_id
                .as_ref()?
                .split_once("://")?
                .1
                .to_owned(),
        )
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApiEvent {
    pub metadata: Metadata,
    pub involved_object: ObjectReference,
    #[serde(rename = "type")]
    pub severity: Option<String>,
    pub reason: Option<String>,
    pub message: Option<String>,
}

#[derive(Deserialize)]
pub struct ObjectReference {
    pub kind: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

impl ApiEvent {
    pub fn is_a_warning(&self) -> bool {
        self.severity.as_deref() == Some("Warning")
    }
}

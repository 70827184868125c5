//! The fields of Kubernetes' own kinds that the harness reads.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;

use super::metadata::{Conditions, Metadata, api_types};
use crate::history::ClaimPhase;
use crate::scenario::PodPhase;

api_types! {
    Pod { metadata: Metadata, spec: PodSpec, status: PodStatus }
    PodSpec {
        node_name: Option<String>,
        #[serde(default)] host_network: bool,
        #[serde(default)] node_selector: BTreeMap<String, String>,
        containers: Vec<Container>,
        #[serde(default)] volumes: Vec<Volume>,
    }
    Container {
        name: String,
        image: String,
        #[serde(default)] volume_mounts: Vec<Mount>,
        #[serde(default)] volume_devices: Vec<Named>,
        #[serde(default)] command: Vec<String>,
        #[serde(default)] args: Vec<String>,
        #[serde(default)] env: Vec<Variable>,
        #[serde(default)] resources: Resources,
    }
    Variable { value: Option<String> }
    #[derive(Default)]
    Resources { #[serde(default)] requests: BTreeMap<String, String> }
    Mount { name: String, mount_path: String, sub_path: Option<String> }
    /// Of a pod or a VM.
    Volume {
        name: String,
        persistent_volume_claim: Option<ClaimSource>,
        data_volume: Option<DataVolumeSource>,
        host_path: Option<HostPath>,
        empty_dir: Option<IgnoredAny>,
    }
    ClaimSource { claim_name: String, hotpluggable: Option<bool> }
    DataVolumeSource { name: String, hotpluggable: Option<bool> }
    HostPath { path: String }
    PodStatus {
        phase: PodPhase,
        #[serde(rename = "podIP")] pod_ip: Option<std::net::IpAddr>,
        message: Option<String>,
        #[serde(default)] conditions: Conditions,
        #[serde(default)] container_statuses: Vec<ContainerStatus>,
    }
    ContainerStatus {
        name: String,
        ready: bool,
        restart_count: u32,
        #[serde(rename = "containerID")] container_id: Option<String>,
        state: ContainerState,
    }
    ContainerState { waiting: Option<Reason>, running: Option<IgnoredAny>, terminated: Option<Reason> }

    Claim { metadata: Metadata, spec: ClaimSpec, status: ClaimStatus }
    ClaimSpec { storage_class_name: Option<String>, volume_name: Option<String> }
    ClaimStatus {
        phase: ClaimPhase,
        capacity: Option<Capacity>,
        #[serde(default)] conditions: Conditions,
    }
    Capacity { storage: String }

    /// A user's cluster can have some that are not CSI's.
    Pv { metadata: Metadata, spec: PvSpec, status: PvStatus }
    PvSpec {
        claim_ref: Option<ObjectReference>,
        csi: Option<CsiSource>,
        #[serde(default)] access_modes: Vec<String>,
        volume_mode: Option<String>,
    }
    CsiSource { driver: String, volume_handle: String }
    PvStatus { phase: String }

    Attachment { spec: AttachmentSpec, status: AttachmentStatus }
    AttachmentSpec { attacher: String, node_name: String, source: AttachmentSource }
    /// A volume that is written into a pod has no PV.
    AttachmentSource { persistent_volume_name: Option<String> }
    AttachmentStatus { attached: bool, attach_error: Option<Reason>, detach_error: Option<Reason> }

    Node { metadata: Metadata, spec: NodeSpec, status: NodeStatus }
    NodeSpec { #[serde(default)] taints: Vec<Taint>, #[serde(rename = "podCIDR")] pod_cidr: Option<String> }
    Taint { key: String, effect: String }
    NodeStatus {
        #[serde(default)] conditions: Conditions,
        #[serde(default)] volumes_attached: Vec<Named>,
        #[serde(default)] volumes_in_use: Vec<String>,
        #[serde(default)] addresses: Vec<NodeAddress>,
        #[serde(default)] allocatable: BTreeMap<String, String>,
        node_info: Option<NodeInfo>,
    }
    NodeAddress { address: String }
    NodeInfo { #[serde(rename = "bootID")] boot_id: String }

    Namespace { metadata: Metadata, status: NamespaceStatus }
    NamespaceStatus { phase: NamespacePhase }

    Lease { spec: LeaseSpec }
    LeaseSpec { renew_time: Option<String> }

    ApiEvent {
        metadata: Metadata,
        involved_object: ObjectReference,
        #[serde(rename = "type")] severity: Option<String>,
        reason: Option<String>,
        message: Option<String>,
    }

    /// Of any kind that has no status until its controller has seen it.
    #[derive(Default)]
    Reconciled { #[serde(default)] status: ReconciledStatus }
    #[derive(Default)]
    ReconciledStatus { observed_generation: Option<i64>, #[serde(default)] conditions: Conditions }

    Named { name: String }
    Reason { reason: Option<String>, message: Option<String> }
    ObjectReference { kind: Option<String>, namespace: Option<String>, name: Option<String> }
}

#[derive(Clone, Copy, PartialEq, serde::Deserialize)]
pub enum NamespacePhase {
    Active,
    Terminating,
}

impl Pod {
    pub fn status_of(&self, container: &str) -> Option<&ContainerStatus> {
        (self.status.container_statuses.iter()).find(|it| it.name == container)
    }

    /// Its id.
    pub fn running_container(&self, container: &str) -> Option<String> {
        let status = (self.status_of(container)).filter(|it| it.state.running.is_some())?;
        let (_runtime, id) = status.container_id.as_ref()?.split_once("://")?;
        Some(id.to_owned())
    }
}

impl Pv {
    /// That of its claim.
    pub fn namespace(&self) -> Option<&str> {
        self.spec.claim_ref.as_ref()?.namespace.as_deref()
    }

    pub fn handle(&self) -> Option<&str> {
        Some(&self.spec.csi.as_ref()?.volume_handle)
    }
}

impl ApiEvent {
    pub fn is_a_warning(&self) -> bool {
        self.severity.as_deref() == Some("Warning")
    }
}

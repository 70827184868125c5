//! Nodes, namespaces and leases.

use serde::Deserialize;

use super::metadata::{Conditions, Metadata, Status};

#[derive(Deserialize)]
pub struct Node {
    pub metadata: Metadata,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

#[derive(Deserialize)]
pub struct NodeSpec {
    #[serde(default)]
    pub taints: Vec<Taint>,
}

#[derive(Deserialize)]
pub struct Taint {
    pub key: String,
    pub effect: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStatus {
    pub conditions: Conditions,
    pub volumes_attached: Vec<AttachedVolume>,
    pub volumes_in_use: Vec<String>,
}

#[derive(Deserialize)]
pub struct AttachedVolume {
    pub name: String,
}

#[derive(Deserialize)]
pub struct Namespace {
    pub metadata: Metadata,
    pub status: Status<NamespacePhase>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum NamespacePhase {
    Active,
    Terminating,
}

#[derive(Deserialize)]
pub struct Lease {
    pub spec: LeaseSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LeaseSpec {
    pub renew_time: Option<String>,
}

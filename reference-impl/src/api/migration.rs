//! `VirtualMachineInstanceMigration`, and the part of an instance's status through which it is carried out.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::is_default;

super::kind!(
    Migration,
    "VirtualMachineInstanceMigration",
    "virtualmachineinstancemigrations",
    MigrationSpec,
    MigrationStatus
);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MigrationSpec {
    pub vmi_name: String,
    pub added_node_selector: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MigrationStatus {
    pub phase: Option<MigrationPhase>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum MigrationPhase {
    Pending,
    Scheduling,
    Scheduled,
    PreparingTarget,
    TargetReady,
    Running,
    Succeeded,
    Failed,
}

/// The controller writes it to hand a migration to the two mounters. It stays until the next one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MigrationState {
    pub migration_uid: String,
    pub source_node: String,
    pub source_pod: String,
    pub target_node: String,
    pub target_pod: String,
    #[serde(rename = "targetAttachmentPodUID", skip_serializing_if = "is_default")]
    pub target_attachment_pod_uid: String,
    /// Set once the target has every disk.
    #[serde(skip_serializing_if = "is_default")]
    pub target_node_address: String,
    #[serde(skip_serializing_if = "is_default")]
    pub start_timestamp: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub target_node_domain_ready_timestamp: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub end_timestamp: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub abort_requested: bool,
    /// A failure completes it too.
    #[serde(skip_serializing_if = "is_default")]
    pub completed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub failed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub failure_reason: String,
}

impl MigrationState {
    pub fn complete(&mut self, now: Timestamp) {
        (self.completed, self.end_timestamp) = (true, Some(Time(now)));
    }

    pub fn fail(&mut self, now: Timestamp, reason: &str) {
        self.complete(now);
        (self.failed, self.failure_reason) = (true, reason.to_owned());
    }
}

//! Claims, PersistentVolumes and VolumeAttachments. A user's cluster has some that are not CSI's.

use serde::Deserialize;

use super::metadata::{Metadata, Status};
use super::pod::{ObjectReference, Reason};
use crate::history::ClaimPhase;

#[derive(Deserialize)]
pub struct Claim {
    pub spec: ClaimSpec,
    pub status: Status<ClaimPhase>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimSpec {
    pub storage_class_name: Option<String>,
    pub volume_name: Option<String>,
}

#[derive(Deserialize)]
pub struct Pv {
    pub metadata: Metadata,
    pub spec: PvSpec,
    pub status: Status<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PvSpec {
    pub claim_ref: Option<ObjectReference>,
    pub csi: Option<CsiSource>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CsiSource {
    pub driver: String,
    pub volume_handle: String,
}

impl Pv {
    /// That of its claim.
    pub fn namespace(&self) -> Option<&str> {
        self.spec.claim_ref.as_ref()?.namespace.as_deref()
    }
}

#[derive(Deserialize)]
pub struct Attachment {
    pub spec: AttachmentSpec,
    pub status: AttachmentStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttachmentSpec {
    pub attacher: String,
    pub node_name: String,
    pub source: AttachmentSource,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttachmentSource {
    /// Nothing for a volume that is written into a pod.
    pub persistent_volume_name: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttachmentStatus {
    pub attached: bool,
    pub attach_error: Option<Reason>,
    pub detach_error: Option<Reason>,
}

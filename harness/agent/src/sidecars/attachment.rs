//! What to do with a VolumeAttachment, and what the driver is asked for.

use k8s_openapi::api::core::v1::PersistentVolumeSpec;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use plugfest_fixtures::csi::ControllerPublishRequest;

use super::api::{annotation, has_finalizer, is_being_deleted};
use super::capability;
use super::driver::Plugin;
use super::failure::Refusal;
use super::volume;

pub const NODE_ID: &str = "csi.alpha.kubernetes.io/node-id";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job {
    Attach,
    /// The driver has no attach step.
    MarkAttached,
    Detach,
}

pub fn job(attachment: &VolumeAttachment, plugin: &Plugin) -> Option<Job> {
    if attachment.spec.attacher != plugin.name {
        return None;
    }
    if is_being_deleted(attachment) {
        // Even an attach that reported failure may have happened.
        return has_finalizer(attachment, &plugin.attacher_finalizer()).then_some(Job::Detach);
    }
    match attachment.status.as_ref().is_some_and(|it| it.attached) {
        true => None,
        false if plugin.attaches => Some(Job::Attach),
        false => Some(Job::MarkAttached),
    }
}

/// `registered` is the id in the node's CSINode, which may be gone by the time of a detach.
pub fn node_id(
    attachment: &VolumeAttachment,
    registered: Option<&str>,
    job: Job,
) -> Result<String, Refusal> {
    let saved = annotation(attachment, NODE_ID).filter(|_| job == Job::Detach);
    let id = registered.or(saved).map(str::to_owned);
    id.ok_or_else(|| Refusal::Unregistered(attachment.spec.node_name.clone()))
}

/// The request still lacks the secret's content.
pub fn publish_request(
    spec: &PersistentVolumeSpec,
    node_id: &str,
    plugin: &Plugin,
) -> Result<ControllerPublishRequest, Refusal> {
    let source = volume::source(spec, plugin)?;
    Ok(ControllerPublishRequest {
        volume_id: source.volume_handle.clone(),
        node_id: node_id.to_owned(),
        volume_capability: Some(capability::of(spec, plugin)?),
        readonly: plugin.attaches_read_only && source.read_only == Some(true),
        volume_context: source.volume_attributes.clone().unwrap_or_default(),
        ..Default::default()
    })
}

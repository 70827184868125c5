//! Attaches and detaches as VolumeAttachments ask, and records the outcome on them.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeSpec};
use k8s_openapi::api::storage::v1::{CSINode, VolumeAttachment};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::Patch;
use plugfest_fixtures::csi::ControllerUnpublishRequest;
use serde_json::{Value, json};

use super::api::{Clients, annotation, has_finalizer, is_being_deleted, tolerate};
use super::attachment::{self, Job, NODE_ID};
use super::failure::{Failure, Outcome, Refusal};
use super::{topology, volume};
use crate::protocol::Strings;

pub async fn reconcile(clients: &Clients, name: &str) -> Outcome {
    let Some(attachment) = clients.find(name, "read the attachment").await? else {
        return Ok(());
    };
    let (outcome, field) = match attachment::job(&attachment, &clients.driver.plugin) {
        None => return Ok(()),
        Some(Job::MarkAttached) => return mark_attached(clients, name, Strings::new()).await,
        Some(Job::Attach) => (attach(clients, &attachment).await, "attachError"),
        Some(Job::Detach) => (detach(clients, &attachment).await, "detachError"),
    };
    if let Err(failure) = &outcome {
        let error =
            json!({ "message": failure.message(&clients.sent), "time": Time(Timestamp::now()) });
        if let Err(unrecorded) = patch_status(clients, name, json!({ field: error })).await {
            tracing::warn!(attachment = name, "{}", unrecorded.explain());
        }
    }
    outcome
}

async fn attach(clients: &Clients, attachment: &VolumeAttachment) -> Outcome {
    let plugin = &clients.driver.plugin;
    let finalizer = plugin.attacher_finalizer();
    let (spec, volume) = volume_of(clients, attachment).await?;
    let source = volume::source(&spec, plugin)?;
    let secret = source.controller_publish_secret_ref.as_ref();
    match volume {
        Some(it) if is_being_deleted(&it) => Err(Refusal::BeingDeleted(it.name_any()))?,
        Some(it) if !has_finalizer(&it, &finalizer) => {
            let metadata = json!({ "finalizers": [finalizer] });
            let patched = clients.patch_metadata(&it, metadata).await;
            patched.map_err(Failure::api("add a finalizer to the PersistentVolume"))?;
        }
        _ => {}
    }
    let node_id = node_id(clients, attachment, Job::Attach).await?;
    let mut request = attachment::publish_request(&spec, &node_id, plugin)?;
    request.secrets = clients.secrets(secret).await?;
    // Saved before the call, so that a detach follows whatever becomes of it or of us.
    let is_saved = annotation(attachment, NODE_ID) == Some(&node_id);
    if !is_saved || !has_finalizer(attachment, &finalizer) {
        let metadata = json!({ "finalizers": [finalizer], "annotations": { NODE_ID: node_id } });
        let patched = clients.patch_metadata(attachment, metadata).await;
        patched.map_err(Failure::api("add a finalizer to the attachment"))?;
    }
    let context = clients.driver.publish(request).await?.publish_context;
    mark_attached(clients, &attachment.name_any(), context).await
}

async fn detach(clients: &Clients, attachment: &VolumeAttachment) -> Outcome {
    let (plugin, name) = (&clients.driver.plugin, attachment.name_any());
    let (spec, _) = volume_of(clients, attachment).await?;
    let source = volume::source(&spec, plugin)?;
    let secret = source.controller_publish_secret_ref.as_ref();
    let request = ControllerUnpublishRequest {
        volume_id: source.volume_handle.clone(),
        node_id: node_id(clients, attachment, Job::Detach).await?,
        secrets: clients.secrets(secret).await?,
    };
    clients.driver.unpublish(request).await?;
    tracing::info!(attachment = name, "detached");
    let finalizer = plugin.attacher_finalizer();
    (clients.remove_finalizer(attachment, &finalizer)).await?;
    let cleared = json!({
        "attached": false, "attachmentMetadata": null, "attachError": null, "detachError": null,
    });
    patch_status(clients, &name, cleared).await
}

/// A volume that was migrated from an in-tree plugin may have no PersistentVolume.
async fn volume_of(
    clients: &Clients,
    attachment: &VolumeAttachment,
) -> Outcome<(PersistentVolumeSpec, Option<PersistentVolume>)> {
    let source = &attachment.spec.source;
    let Some(name) = &source.persistent_volume_name else {
        return Ok((source.inline_volume_spec.clone().unwrap_or_default(), None));
    };
    let volume = clients.all::<PersistentVolume>().get(name).await;
    let volume = volume.map_err(Failure::api("read the PersistentVolume"))?;
    Ok((volume.spec.clone().unwrap_or_default(), Some(volume)))
}

async fn node_id(clients: &Clients, attachment: &VolumeAttachment, job: Job) -> Outcome<String> {
    let name = &attachment.spec.node_name;
    let node: Option<CSINode> = clients.find(name, "read the CSINode").await?;
    let driver = &clients.driver.plugin.name;
    let registration = (node.as_ref()).and_then(|it| topology::registration(it, driver));
    let registered = registration.map(|it| it.node_id.as_str());
    Ok(attachment::node_id(attachment, registered, job)?)
}

async fn mark_attached(clients: &Clients, name: &str, context: Strings) -> Outcome {
    tracing::info!(attachment = name, "attached");
    let status = json!({ "attached": true, "attachmentMetadata": context, "attachError": null });
    patch_status(clients, name, status).await
}

async fn patch_status(clients: &Clients, name: &str, status: Value) -> Outcome {
    let patch = Patch::Merge(json!({ "status": status }));
    let api = clients.all::<VolumeAttachment>();
    let patched = api.patch_status(name, &Default::default(), &patch).await;
    tolerate(404, patched).map_err(Failure::api("write the attachment's status"))
}

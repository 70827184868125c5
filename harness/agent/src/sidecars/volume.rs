//! The PersistentVolume of a new volume, and what is owed to one at the end of its life.

use k8s_openapi::api::core::v1::{
    CSIPersistentVolumeSource, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm,
    PersistentVolume, PersistentVolumeSpec, SecretReference, VolumeNodeAffinity,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Resource;
use plugfest_fixtures::csi::{Topology, Volume};

use super::api::{annotation, has_finalizer, is_being_deleted};
use super::claim::Order;
use super::driver::Plugin;
use super::failure::Refusal;

pub const FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";

const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const SECRET_NAME: &str = "volume.kubernetes.io/provisioner-deletion-secret-name";
const SECRET_NAMESPACE: &str = "volume.kubernetes.io/provisioner-deletion-secret-namespace";
const IDENTITY: &str = "storage.kubernetes.io/csiProvisionerIdentity";

#[derive(Debug, PartialEq, Eq)]
pub enum Job {
    Delete,
    RemoveFinalizer(String),
}

pub fn job(volume: &PersistentVolume, is_attached: bool, plugin: &Plugin) -> Option<Job> {
    let spec = volume.spec.as_ref()?;
    source(spec, plugin).ok()?;
    let attachers = plugin.attacher_finalizer();
    if is_being_deleted(volume) && !is_attached && has_finalizer(volume, &attachers) {
        return Some(Job::RemoveFinalizer(attachers));
    }
    if !plugin.provisions || annotation(volume, PROVISIONED_BY) != Some(&plugin.name) {
        return None;
    }
    let is_held = has_finalizer(volume, FINALIZER);
    if spec.persistent_volume_reclaim_policy.as_deref() != Some("Delete") {
        return is_held.then(|| Job::RemoveFinalizer(FINALIZER.to_owned()));
    }
    let is_released = volume.status.as_ref()?.phase.as_deref() == Some("Released");
    let is_done = is_being_deleted(volume) && !is_held;
    let is_in_use = plugin.attaches && is_attached;
    (is_released && !is_done && !is_in_use).then_some(Job::Delete)
}

pub fn source<'a>(
    spec: &'a PersistentVolumeSpec,
    plugin: &Plugin,
) -> Result<&'a CSIPersistentVolumeSource, Refusal> {
    (spec.csi.as_ref().filter(|it| it.driver == plugin.name)).ok_or(Refusal::ForeignVolume)
}

/// Kept on the volume, because its class may be gone by the time it is deleted.
pub fn deletion_secret(volume: &PersistentVolume) -> Option<SecretReference> {
    Some(SecretReference {
        name: Some(annotation(volume, SECRET_NAME)?.to_owned()),
        namespace: Some(annotation(volume, SECRET_NAMESPACE)?.to_owned()),
    })
}

/// Refuses a volume that is too small.
pub fn manifest(
    order: &Order,
    made: &Volume,
    plugin: &Plugin,
    identity: &str,
) -> Result<PersistentVolume, Refusal> {
    let requested = (order.request.capacity_range).map_or(0, |it| it.required_bytes);
    let size = match made.capacity_bytes {
        0 => requested,
        made if made < requested => return Err(Refusal::TooSmall { made, requested }),
        made => made,
    };
    let claim = order.claim.spec.clone().unwrap_or_default();
    let (class, secrets) = (order.class.clone(), order.secrets.clone());
    let is_block = claim.volume_mode.as_deref() == Some("Block");
    let mut attributes = made.volume_context.clone();
    attributes.insert(IDENTITY.to_owned(), identity.to_owned());
    let source = CSIPersistentVolumeSource {
        driver: plugin.name.clone(),
        volume_handle: made.volume_id.clone(),
        fs_type: order.fs_type.clone().filter(|_| !is_block),
        volume_attributes: Some(attributes),
        controller_publish_secret_ref: secrets.controller_publish,
        controller_expand_secret_ref: secrets.controller_expand,
        node_stage_secret_ref: secrets.node_stage,
        node_publish_secret_ref: secrets.node_publish,
        node_expand_secret_ref: secrets.node_expand,
        ..Default::default()
    };
    let spec = PersistentVolumeSpec {
        claim_ref: Some(order.claim.object_ref(&())),
        capacity: Some([("storage".to_owned(), quantity(size))].into()),
        access_modes: claim.access_modes,
        volume_mode: claim.volume_mode,
        storage_class_name: class.metadata.name,
        persistent_volume_reclaim_policy: class.reclaim_policy.or(Some("Delete".to_owned())),
        mount_options: class.mount_options,
        node_affinity: affinity(&made.accessible_topology).filter(|_| plugin.has_topology),
        csi: Some(source),
        ..Default::default()
    };
    let secret = secrets.provisioner.unwrap_or_default();
    let annotations = [
        (PROVISIONED_BY, plugin.name.clone()),
        (SECRET_NAME, secret.name.unwrap_or_default()),
        (SECRET_NAMESPACE, secret.namespace.unwrap_or_default()),
    ];
    Ok(PersistentVolume {
        metadata: ObjectMeta {
            name: Some(order.request.name.clone()),
            annotations: Some(annotations.map(|(key, it)| (key.to_owned(), it)).into()),
            finalizers: Some(vec![FINALIZER.to_owned()]),
            ..Default::default()
        },
        spec: Some(spec),
        status: None,
    })
}

/// With a binary suffix, the API server shows the largest such unit that fits.
pub fn quantity(bytes: i64) -> Quantity {
    Quantity(match bytes % 1024 {
        0 => format!("{}Ki", bytes / 1024),
        _ => bytes.to_string(),
    })
}

fn affinity(places: &[Topology]) -> Option<VolumeNodeAffinity> {
    let expression = |(key, value): (&String, &String)| NodeSelectorRequirement {
        key: key.clone(),
        operator: "In".to_owned(),
        values: Some(vec![value.clone()]),
    };
    let term = |place: &Topology| NodeSelectorTerm {
        match_expressions: Some(place.segments.iter().map(expression).collect()),
        match_fields: None,
    };
    let places = places.iter().filter(|place| !place.segments.is_empty());
    let node_selector_terms: Vec<_> = places.map(term).collect();
    (!node_selector_terms.is_empty()).then_some(VolumeNodeAffinity {
        required: Some(NodeSelector {
            node_selector_terms,
        }),
    })
}

//! What the history keeps of Kubernetes' own objects. It has an empty text for an optional field
//! that is not set.

use crate::document::parse_quantity;
use crate::history::{ApiEvent, Attachment, Claim, NodeVolumes, Pv, World};
use crate::objects;

pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

pub fn claim(
    objects::Claim {
        metadata,
        spec,
        status,
    }: objects::Claim,
) -> Claim {
    Claim {
        phase: status.phase,
        bytes: (status.capacity)
            .and_then(|it| parse_quantity(&it.storage))
            .map(i64::cast_unsigned),
        awaits_node: status.conditions.is_true("FileSystemResizePending"),
        class: spec.storage_class_name.unwrap_or_default(),
        pv: spec.volume_name.unwrap_or_default(),
        node: metadata
            .annotation(SELECTED_NODE)
            .unwrap_or_default()
            .to_owned(),
    }
}

pub fn pv(objects::Pv { spec, status, .. }: objects::Pv, world: &World) -> Pv {
    let claim = spec.claim_ref.and_then(|it| it.name).unwrap_or_default();
    Pv {
        claim: world.volumes.claim_behind(&claim).to_owned(),
        handle: spec.csi.map(|it| it.volume_handle).unwrap_or_default(),
        phase: status.phase,
    }
}

/// Nothing unless it is of a PV.
pub fn attachment(objects::Attachment { spec, status }: objects::Attachment) -> Option<Attachment> {
    let errors = [status.detach_error, status.attach_error];
    Some(Attachment {
        pv: spec.source.persistent_volume_name?,
        node: spec.node_name,
        attached: status.attached,
        error: errors.into_iter().find_map(|it| it?.message),
    })
}

/// A CSI volume is listed as `kubernetes.io/csi/DRIVER^HANDLE`.
pub fn node_volumes(node: objects::Node, driver: &str) -> NodeVolumes {
    let prefix = format!("kubernetes.io/csi/{driver}^");
    let handle = |name: &String| Some(name.strip_prefix(&prefix)?.to_owned());
    let attached = node.status.volumes_attached.iter().map(|it| &it.name);
    let in_use = node.status.volumes_in_use.iter();
    NodeVolumes {
        node: node.metadata.name,
        attached: attached.filter_map(handle).collect(),
        in_use: in_use.filter_map(handle).collect(),
    }
}

pub fn event(event: objects::ApiEvent) -> ApiEvent {
    ApiEvent {
        warning: event.is_a_warning(),
        kind: event.involved_object.kind.unwrap_or_default(),
        name: event.involved_object.name.unwrap_or_default(),
        reason: event.reason.unwrap_or_default(),
        message: event.message.unwrap_or_default(),
    }
}

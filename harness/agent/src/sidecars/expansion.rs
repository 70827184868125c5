//! Whether a claim is to be expanded, and what its status says meanwhile.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use super::volume::quantity;
use crate::document::parse_quantity;

const AWAITS_NODE: &str = "FileSystemResizePending";
const IN_CONTROLLER: &str = "ControllerResizeInProgress";
/// Without it, kubelet asks the node plugin all the same for a ReadWriteMany volume.
const NOT_ON_NODE: &str = "volume.kubernetes.io/node-expansion-not-required";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Begun,
    AwaitsNode,
    Done,
}

pub fn storage(resources: Option<&BTreeMap<String, Quantity>>) -> Option<i64> {
    parse_quantity(&resources?.get("storage")?.0)
}

/// The size to ask the driver for. One expansion ends, on the node too, before a larger one begins.
pub fn due_size(claim: &PersistentVolumeClaim) -> Option<i64> {
    let (spec, status) = (claim.spec.as_ref()?, claim.status.as_ref()?);
    let requested = storage(spec.resources.as_ref()?.requests.as_ref())?;
    let stage = (status.allocated_resource_statuses.as_ref()).and_then(|it| it.get("storage"));
    let awaits_node = stage.is_some_and(|it| it.starts_with("Node"))
        || status
            .conditions
            .iter()
            .flatten()
            .any(|it| it.type_ == AWAITS_NODE);
    let begun = storage(status.allocated_resources.as_ref())
        .filter(|_| stage.is_some_and(|it| it == IN_CONTROLLER));
    let is_due =
        status.phase.as_deref() == Some("Bound") && requested > storage(status.capacity.as_ref())?;
    (is_due && !awaits_node).then_some(begun.unwrap_or(requested))
}

/// A merge patch of the claim's status. An API server that does not know a field drops it.
pub fn status(claim: &PersistentVolumeClaim, stage: Stage, bytes: i64, now: Time) -> Value {
    let own = ["Resizing", AWAITS_NODE];
    let old = claim
        .status
        .iter()
        .flat_map(|it| it.conditions.iter().flatten());
    let others = old
        .filter(|it| !own.contains(&&*it.type_))
        .map(|it| json!(it));
    let (conditions, mut status) = match stage {
        Stage::Begun => (
            &own[..1],
            json!({"allocatedResources": {"storage": quantity(bytes)}}),
        ),
        Stage::AwaitsNode => (&own[..], json!({})),
        Stage::Done => (&[][..], json!({"capacity": {"storage": quantity(bytes)}})),
    };
    let new = conditions
        .iter()
        .map(|it| json!({"type": it, "status": "True", "lastTransitionTime": now}));
    status["conditions"] = others.chain(new).collect();
    status["allocatedResourceStatuses"] = json!({"storage": match stage {
        Stage::Begun => Some(IN_CONTROLLER),
        Stage::AwaitsNode => Some("NodeResizePending"),
        Stage::Done => None,
    }});
    let annotations = json!({NOT_ON_NODE: (stage == Stage::Done).then_some("true")});
    let metadata =
        json!({"resourceVersion": claim.metadata.resource_version, "annotations": annotations});
    json!({"metadata": metadata, "status": status})
}

//! What the history keeps of Kubernetes' own objects.

use serde_json::Value;

use crate::history::{ApiEvent, Attachment, Change, Claim, ClaimPhase, Life, NodeVolumes, Pv};
use crate::objects::{items, name_of, text, uid_of, version_of};

pub fn change<T>(object: &Value, is_gone: bool, summary: T) -> Change<T> {
    let life = match text(object, "/metadata/deletionTimestamp") {
        _ if is_gone => Life::Gone,
        "" => Life::Live,
        _ => Life::Terminating,
    };
    Change {
        name: name_of(object).to_owned(),
        uid: uid_of(object).to_owned(),
        version: version_of(object),
        life,
        object: summary,
    }
}

pub fn claim(claim: &Value) -> Claim {
    Claim {
        phase: text(claim, "/status/phase")
            .parse()
            .unwrap_or(ClaimPhase::Pending),
        class: text(claim, "/spec/storageClassName").to_owned(),
        pv: text(claim, "/spec/volumeName").to_owned(),
    }
}

pub fn pv(pv: &Value) -> Pv {
    Pv {
        claim: text(pv, "/spec/claimRef/name").to_owned(),
        handle: text(pv, "/spec/csi/volumeHandle").to_owned(),
        phase: text(pv, "/status/phase").to_owned(),
    }
}

pub fn attachment(attachment: &Value) -> Attachment {
    let errors = ["/status/detachError/message", "/status/attachError/message"]
        .map(|it| text(attachment, it));
    Attachment {
        pv: text(attachment, "/spec/source/persistentVolumeName").to_owned(),
        node: text(attachment, "/spec/nodeName").to_owned(),
        attached: attachment["status"]["attached"] == true,
        error: errors
            .iter()
            .find(|it| !it.is_empty())
            .map(|it| it.to_string()),
    }
}

/// A CSI volume is listed as `kubernetes.io/csi/DRIVER^HANDLE`.
pub fn node_volumes(node: &Value, driver: &str) -> NodeVolumes {
    let prefix = format!("kubernetes.io/csi/{driver}^");
    let handle = |name: &Value| Some(name.as_str()?.strip_prefix(&prefix)?.to_owned());
    NodeVolumes {
        node: name_of(node).to_owned(),
        attached: items(node, "/status/volumesAttached")
            .filter_map(|it| handle(&it["name"]))
            .collect(),
        in_use: items(node, "/status/volumesInUse")
            .filter_map(handle)
            .collect(),
    }
}

pub fn event(event: &Value) -> ApiEvent {
    ApiEvent {
        kind: text(event, "/involvedObject/kind").to_owned(),
        name: text(event, "/involvedObject/name").to_owned(),
        warning: text(event, "/type") == "Warning",
        reason: text(event, "/reason").to_owned(),
        message: text(event, "/message").to_owned(),
    }
}

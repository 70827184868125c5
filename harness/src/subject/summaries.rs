//! What the history keeps of the subject's VMs and pods.

use plugfest_reference::layout;
use serde_json::Value;

use crate::history::{Entry, Pod, Role, Vm};
use crate::objects::{items, text, uid_of};
use crate::scenario::{PodPhase, VmPhase, VolumePhase};

pub fn summarise_vm(vm: &Value) -> Vm {
    let is_hotplug = |volume: &&Value| volume["persistentVolumeClaim"]["hotpluggable"] == true;
    let want = |volume| {
        (
            text(volume, "/name").to_owned(),
            text(volume, "/persistentVolumeClaim/claimName").to_owned(),
        )
    };
    let entry = |status| {
        let entry = Entry {
            claim: text(status, "/persistentVolumeClaimInfo/claimName").to_owned(),
            phase: text(status, "/phase")
                .parse()
                .unwrap_or(VolumePhase::Pending),
            target: text(status, "/target").to_owned(),
            reason: text(status, "/reason").to_owned(),
            pod_name: text(status, "/hotplugVolume/attachPodName").to_owned(),
            pod_uid: text(status, "/hotplugVolume/attachPodUID").to_owned(),
        };
        (text(status, "/name").to_owned(), entry)
    };
    let mut conditions = items(vm, "/status/conditions");
    let unsynchronized =
        conditions.find(|it| it["type"] == "Synchronized" && it["status"] == "False");
    Vm {
        phase: text(vm, "/status/phase")
            .parse()
            .unwrap_or(VmPhase::Pending),
        wants: items(vm, "/spec/volumes")
            .filter(is_hotplug)
            .map(want)
            .collect(),
        entries: items(vm, "/status/volumeStatus")
            .filter(|it| it.get("hotplugVolume").is_some())
            .map(entry)
            .collect(),
        unsynchronized: unsynchronized
            .map(|it| format!("{}: {}", text(it, "/reason"), text(it, "/message"))),
    }
}

pub fn summarise_pod(pod: &Value) -> Pod {
    let label = |key: &str| pod["metadata"]["labels"][key].as_str();
    let role = match label(layout::ROLE_LABEL) {
        Some(layout::LAUNCHER_ROLE) => Role::Launcher,
        Some(layout::ATTACHMENT_ROLE) => Role::Attachment,
        Some(layout::TRIGGER_ROLE) => Role::Trigger,
        _ => Role::Plain,
    };
    let uses = || {
        items(pod, "/spec/containers")
            .flat_map(|it| items(it, "/volumeMounts").chain(items(it, "/volumeDevices")))
    };
    let used =
        items(pod, "/spec/volumes").filter(|volume| uses().any(|it| it["name"] == volume["name"]));
    let claims = used.map(|volume| text(volume, "/persistentVolumeClaim/claimName"));
    let mut statuses = items(pod, "/status/containerStatuses").peekable();
    Pod {
        role,
        owner: label(layout::CREATED_BY_LABEL)
            .unwrap_or(uid_of(pod))
            .to_owned(),
        phase: text(pod, "/status/phase")
            .parse()
            .unwrap_or(PodPhase::Pending),
        ready: statuses.peek().is_some() && statuses.all(|it| it["ready"] == true),
        node: text(pod, "/spec/nodeName").to_owned(),
        claims: claims
            .filter(|claim| !claim.is_empty())
            .map(str::to_owned)
            .collect(),
    }
}

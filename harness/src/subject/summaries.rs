//! What the history keeps of the subject's VMs and pods.

use std::collections::{BTreeMap, BTreeSet};

use plugfest_reference::layout;
use serde_json::Value;

use crate::history::{Entry, Pod, Role, Vm, World};
use crate::objects::{items, text, uid_of};
use crate::scenario::{PodPhase, VmPhase, VolumePhase};

const TRIGGER_ANNOTATION: &str = "kubevirt.io/ephemeral-provisioning";

/// `before` is its last version.
pub fn summarise_vm(vm: &Value, before: Option<&Vm>) -> Vm {
    let is_hotplug = |volume: &&Value| volume["persistentVolumeClaim"]["hotpluggable"] == true;
    let want = |volume| {
        (
            text(volume, "/name").to_owned(),
            text(volume, "/persistentVolumeClaim/claimName").to_owned(),
        )
    };
    let wants: BTreeMap<_, _> = items(vm, "/spec/volumes")
        .filter(is_hotplug)
        .map(want)
        .collect();
    let entry = |status: &Value| {
        let name = text(status, "/name");
        // KubeVirt does not name a claim that is missing, and its older releases name none.
        let claim = (status["persistentVolumeClaimInfo"]["claimName"].as_str())
            .or(wants.get(name).map(String::as_str))
            .or(before.and_then(|it| Some(&*it.entries.get(name)?.claim)))
            .or(before.and_then(|it| it.wants.get(name).map(String::as_str)));
        let entry = Entry {
            claim: claim.unwrap_or_default().to_owned(),
            phase: text(status, "/phase")
                .parse()
                .unwrap_or(VolumePhase::Pending),
            target: text(status, "/target").to_owned(),
            reason: text(status, "/reason").to_owned(),
            pod_name: text(status, "/hotplugVolume/attachPodName").to_owned(),
            pod_uid: text(status, "/hotplugVolume/attachPodUID").to_owned(),
        };
        (name.to_owned(), entry)
    };
    let mut conditions = items(vm, "/status/conditions");
    let unsynchronized =
        conditions.find(|it| it["type"] == "Synchronized" && it["status"] == "False");
    Vm {
        phase: text(vm, "/status/phase")
            .parse()
            .unwrap_or(VmPhase::Pending),
        entries: items(vm, "/status/volumeStatus")
            .filter(|it| it.get("hotplugVolume").is_some())
            .map(entry)
            .collect(),
        unsynchronized: unsynchronized
            .map(|it| format!("{}: {}", text(it, "/reason"), text(it, "/message"))),
        wants,
    }
}

pub fn summarise_pod(pod: &Value, world: &World, is_filesystem: impl Fn(&str) -> bool) -> Pod {
    let label = |key: &str| pod["metadata"]["labels"][key].as_str();
    let role = match label(layout::ROLE_LABEL).or(label("kubevirt.io")) {
        Some(layout::LAUNCHER_ROLE) => Role::Launcher,
        Some(_) if pod["metadata"]["annotations"][TRIGGER_ANNOTATION] == "true" => Role::Trigger,
        Some(layout::ATTACHMENT_ROLE) => Role::Attachment,
        Some(layout::TRIGGER_ROLE) => Role::Trigger,
        _ => Role::Plain,
    };
    let uses = || {
        items(pod, "/spec/containers")
            .flat_map(|it| items(it, "/volumeMounts").chain(items(it, "/volumeDevices")))
    };
    let claims = |are_used: bool| {
        items(pod, "/spec/volumes")
            .filter(move |volume| uses().any(|it| it["name"] == volume["name"]) == are_used)
            .filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
            .map(str::to_owned)
    };
    // By KubeVirt's contract that is enough for a filesystem, which the launcher's own mount keeps
    // alive. A block volume has to be mapped.
    let unmounted: BTreeSet<_> = claims(false).filter(|it| is_filesystem(it)).collect();
    let mut statuses = items(pod, "/status/containerStatuses").peekable();
    // KubeVirt's attachment pods name only their launcher, until the garbage collector strikes it.
    let kin = [text(pod, "/metadata/ownerReferences/0/uid"), uid_of(pod)];
    let kin = kin.iter().find_map(|uid| world.all_pods.get(*uid));
    Pod {
        role,
        owner: label(layout::CREATED_BY_LABEL)
            .or(label("kubevirt.io/created-by"))
            .or(kin.map(|it| &*it.owner))
            .unwrap_or(uid_of(pod))
            .to_owned(),
        phase: text(pod, "/status/phase")
            .parse()
            .unwrap_or(PodPhase::Pending),
        ready: statuses.peek().is_some() && statuses.all(|it| it["ready"] == true),
        node: text(pod, "/spec/nodeName").to_owned(),
        claims: claims(true).chain(unmounted.clone()).collect(),
        unmounted,
    }
}

//! What the history keeps of the subject's VMs and pods.

use std::collections::{BTreeMap, BTreeSet};

use plugfest_contract::layout;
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
    let unmounted: BTreeSet<_> = claims(false)
        .filter(|it| label("kubevirt.io").is_some() && is_filesystem(it))
        .collect();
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::history::{Change, Life};

    #[test]
    fn an_entry_that_names_no_claim_keeps_the_one_that_its_volume_had() {
        let status =
            json!({"volumeStatus": [{"name": "a", "hotplugVolume": {}}, {"name": "boot"}]});
        let volume =
            json!({"name": "a", "persistentVolumeClaim": {"claimName": "c", "hotpluggable": true}});
        let plugged = summarise_vm(
            &json!({"spec": {"volumes": [volume]}, "status": status}),
            None,
        );
        let unplugged = summarise_vm(&json!({"status": status}), Some(&plugged));
        assert_eq!(Vec::from_iter(unplugged.entries.keys()), ["a"]);
        assert_eq!(unplugged.entries["a"].claim, "c");
    }

    #[test]
    fn a_pod_of_kubevirt_s_is_its_launcher_s_vm_s_and_holds_a_listed_filesystem_only() {
        let (mut world, is_filesystem) = (World::default(), |claim: &str| claim == "image");
        let labels = json!({"kubevirt.io": "virt-launcher", "kubevirt.io/created-by": "vm-uid"});
        let launcher = Change {
            name: "launcher".into(),
            uid: "launcher-uid".into(),
            version: 1,
            life: Life::Live,
            object: summarise_pod(
                &json!({"metadata": {"labels": labels}}),
                &world,
                is_filesystem,
            ),
        };
        world.all_pods.insert(launcher.uid.clone(), launcher);
        let volumes = ["image", "mapped", "listed"]
            .map(|it| json!({"name": it, "persistentVolumeClaim": {"claimName": it}}));
        let pod = json!({
            "metadata": {"labels": {"kubevirt.io": "hotplug-disk"}, "ownerReferences": [{"uid": "launcher-uid"}]},
            "spec": {"volumes": volumes, "containers": [{"volumeDevices": [{"name": "mapped"}]}]},
        });
        let pod = summarise_pod(&pod, &world, is_filesystem);
        assert_eq!((pod.role, &*pod.owner), (Role::Attachment, "vm-uid"));
        assert_eq!(Vec::from_iter(pod.claims), ["image", "mapped"]);
        assert_eq!(Vec::from_iter(pod.unmounted), ["image"]);
    }
}

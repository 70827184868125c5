//! What the history keeps of the subject's VMs and pods.

use std::collections::{BTreeMap, BTreeSet};

use plugfest_contract::layout;
use plugfest_reference::api::{RESTART_REQUIRED, VolumeRequest};

use super::specs::CALLED_ANNOTATION;
use crate::history::{self, Entry, Role, World};
use crate::objects::{Conditions, Metadata, Pod, Volume, api_types};
use crate::scenario::{MigrationPhase, VmPhase, VolumePhase};

const TRIGGER_ANNOTATION: &str = "kubevirt.io/ephemeral-provisioning";

api_types! {
    Vm { spec: VmSpec, #[serde(default)] status: VmStatus }
    VmSpec { #[serde(default)] volumes: Vec<Volume> }
    #[derive(Default)]
    VmStatus {
        phase: Option<VmPhase>,
        node_name: Option<String>,
        #[serde(default)] conditions: Conditions,
        #[serde(default)] volume_status: Vec<VolumeStatus>,
    }
    VolumeStatus {
        name: String,
        target: String,
        phase: Option<VolumePhase>,
        reason: Option<String>,
        hotplug_volume: Option<HotplugVolume>,
        persistent_volume_claim_info: Option<ClaimInfo>,
    }
    HotplugVolume {
        #[serde(rename = "attachPodName")] pod_name: Option<String>,
        #[serde(rename = "attachPodUID")] pod_uid: Option<String>,
    }
    ClaimInfo { claim_name: Option<String> }

    VirtualMachine { spec: VirtualMachineSpec, #[serde(default)] status: VirtualMachineStatus }
    VirtualMachineSpec { template: Vm }
    #[derive(Default)]
    VirtualMachineStatus {
        #[serde(default)] conditions: Conditions,
        #[serde(default)] volume_requests: Vec<VolumeRequest>,
    }

    Migration { metadata: Metadata, spec: MigrationSpec, #[serde(default)] status: MigrationStatus }
    MigrationSpec { vmi_name: String }
    #[derive(Default)]
    MigrationStatus { phase: Option<MigrationPhase> }
}

/// The hotplug volumes: name to claim.
fn wants_of(spec: VmSpec) -> BTreeMap<String, String> {
    let want = |volume: Volume| {
        let claim = (volume.persistent_volume_claim).map(|it| (it.claim_name, it.hotpluggable));
        let (claim, hotpluggable) =
            claim.or(volume.data_volume.map(|it| (it.name, it.hotpluggable)))?;
        hotpluggable?.then_some((volume.name, claim))
    };
    spec.volumes.into_iter().filter_map(want).collect()
}

pub fn summarise_virtual_machine(
    VirtualMachine { spec, status }: VirtualMachine,
) -> history::VirtualMachine {
    let name = |(VolumeRequest::Add { name, .. } | VolumeRequest::Remove { name })| name;
    let restart = (status.conditions.get(RESTART_REQUIRED)).filter(|it| it.status == "True");
    history::VirtualMachine {
        wants: wants_of(spec.template.spec),
        restart_required: restart.map(|it| it.message.clone().unwrap_or_default()),
        requests: status.volume_requests.into_iter().map(name).collect(),
    }
}

pub fn summarise_migration(
    Migration {
        metadata,
        spec,
        status,
    }: Migration,
) -> history::Migration {
    history::Migration {
        vm: spec.vmi_name,
        phase: status.phase.unwrap_or(MigrationPhase::Pending),
        called: metadata.annotation(CALLED_ANNOTATION).map(str::to_owned),
        is_evacuation: metadata.annotation(layout::EVACUATION_ANNOTATION).is_some(),
    }
}

/// `before` is its last version. A VM or a volume that has no phase yet is pending.
pub fn summarise_vm(Vm { spec, status }: Vm, before: Option<&history::Vm>) -> history::Vm {
    let wants = wants_of(spec);
    let entry = |status: VolumeStatus| {
        let (name, hotplug) = (status.name, status.hotplug_volume?);
        // KubeVirt does not name a claim that is missing, and its older releases name none.
        let named = (status.persistent_volume_claim_info).and_then(|it| it.claim_name);
        let claim = (named.as_ref().or(wants.get(&name)))
            .or(before.and_then(|it| Some(&it.entries.get(&name)?.claim)))
            .or(before.and_then(|it| it.wants.get(&name)));
        let entry = Entry {
            claim: claim.cloned().unwrap_or_default(),
            phase: status.phase.unwrap_or(VolumePhase::Pending),
            target: status.target,
            reason: status.reason.unwrap_or_default(),
            pod_name: hotplug.pod_name.unwrap_or_default(),
            pod_uid: hotplug.pod_uid.unwrap_or_default(),
        };
        Some((name, entry))
    };
    let mut conditions = status.conditions.0.into_iter();
    let failure = conditions.find(|it| it.name == "Synchronized" && it.status == "False");
    let words = failure.map(|it| [it.reason, it.message].map(Option::unwrap_or_default));
    history::Vm {
        phase: status.phase.unwrap_or(VmPhase::Pending),
        entries: status.volume_status.into_iter().filter_map(entry).collect(),
        unsynchronized: words.map(|it| it.join(": ")),
        node: status.node_name.unwrap_or_default(),
        wants,
    }
}

pub fn summarise_pod(
    pod: &Pod,
    world: &World,
    is_filesystem: impl Fn(&str) -> bool,
) -> history::Pod {
    let (metadata, statuses) = (&pod.metadata, &pod.status.container_statuses);
    let role_in_kubevirt = metadata.label("kubevirt.io");
    let role = match metadata.label(layout::ROLE_LABEL).or(role_in_kubevirt) {
        Some(_) if metadata.annotation(TRIGGER_ANNOTATION) == Some("true") => Role::Trigger,
        Some(layout::LAUNCHER_ROLE) => Role::Launcher,
        Some(layout::IMPORTER_ROLE) => Role::Importer,
        Some(layout::ATTACHMENT_ROLE) => Role::Attachment,
        Some(layout::TRIGGER_ROLE) => Role::Trigger,
        _ if metadata.label("cdi.kubevirt.io") == Some("importer") => Role::Importer,
        _ => Role::Plain,
    };
    let is_used = |name: &str| {
        pod.spec.containers.iter().any(|it| {
            it.volume_mounts.iter().any(|it| it.name == name)
                || it.volume_devices.iter().any(|it| it.name == name)
        })
    };
    let claims = |are_used: bool| {
        let volumes = (pod.spec.volumes.iter()).filter(move |it| is_used(&it.name) == are_used);
        volumes.filter_map(|it| Some(it.persistent_volume_claim.as_ref()?.claim_name.clone()))
    };
    // By KubeVirt's contract that is enough for a filesystem, which the launcher's own mount keeps
    // alive. A block volume has to be mapped.
    let unmounted: BTreeSet<_> = claims(false)
        .filter(|it| role_in_kubevirt.is_some() && is_filesystem(it))
        .collect();
    // KubeVirt's attachment pods name only their launcher, until the garbage collector strikes it.
    let launcher = metadata.owner_references.first().map(|it| &it.uid);
    let known = (launcher.into_iter().chain([&metadata.uid])).find_map(|it| world.all_pods.get(it));
    let owner = (metadata.label(layout::CREATED_BY_LABEL))
        .or(metadata.label("kubevirt.io/created-by"))
        .or(known.map(|it| &*it.owner));
    history::Pod {
        role,
        owner: owner.unwrap_or(&metadata.uid).to_owned(),
        phase: pod.status.phase,
        ready: !statuses.is_empty() && statuses.iter().all(|it| it.ready),
        node: pod.spec.node_name.clone().unwrap_or_default(),
        claims: claims(true).chain(unmounted.clone()).collect(),
        unmounted,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::history::{Change, Life};
    use crate::objects::parse;
    use crate::scenario::PodPhase;

    fn vm(spec: Value, status: &Value) -> Vm {
        parse("vms", &json!({"spec": spec, "status": status})).unwrap()
    }

    fn pod(labels: Value, phase: &str, spec: Value) -> Pod {
        let owners = [json!({"uid": "launcher-uid"})];
        let metadata = json!({"name": "p", "uid": "u", "resourceVersion": "1", "labels": labels, "ownerReferences": owners});
        let pod = json!({"metadata": metadata, "spec": spec, "status": {"phase": phase}});
        parse("pods", &pod).unwrap()
    }

    #[test]
    fn an_entry_that_names_no_claim_keeps_the_one_that_its_volume_had() {
        let status = json!({"volumeStatus": [{"name": "a", "target": "", "hotplugVolume": {}}, {"name": "boot", "target": "sda"}]});
        let volume =
            json!({"name": "a", "persistentVolumeClaim": {"claimName": "c", "hotpluggable": true}});
        let plugged = summarise_vm(vm(json!({"volumes": [volume]}), &status), None);
        let unplugged = summarise_vm(vm(json!({}), &status), Some(&plugged));
        assert_eq!(Vec::from_iter(unplugged.entries.keys()), ["a"]);
        assert_eq!(unplugged.entries["a"].claim, "c");
    }

    #[test]
    fn the_phase_unknown_is_not_pending() {
        let vm = summarise_vm(vm(json!({}), &json!({"phase": "Unknown"})), None);
        let pod = pod(Value::Null, "Unknown", json!({"containers": []}));
        let pod = summarise_pod(&pod, &World::default(), |_| false);
        assert_eq!((vm.phase, pod.phase), (VmPhase::Unknown, PodPhase::Unknown));
    }

    #[test]
    fn a_pod_of_kubevirt_s_is_its_launcher_s_vm_s_and_holds_a_listed_filesystem_only() {
        let (mut world, is_filesystem) = (World::default(), |claim: &str| claim == "image");
        let labels = json!({"kubevirt.io": "virt-launcher", "kubevirt.io/created-by": "vm-uid"});
        let launcher = pod(labels, "Running", json!({"containers": []}));
        let launcher = Change {
            name: "launcher".into(),
            uid: "launcher-uid".into(),
            version: 1,
            life: Life::Live,
            object: summarise_pod(&launcher, &world, is_filesystem),
        };
        world.all_pods.insert(launcher.uid.clone(), launcher);
        let volumes = ["image", "mapped", "listed"]
            .map(|it| json!({"name": it, "persistentVolumeClaim": {"claimName": it}}));
        let container = json!({"name": "c", "image": "i", "volumeDevices": [{"name": "mapped"}]});
        let spec = json!({"volumes": volumes, "containers": [container]});
        let pod = pod(json!({"kubevirt.io": "hotplug-disk"}), "Running", spec);
        let pod = summarise_pod(&pod, &world, is_filesystem);
        assert_eq!((pod.role, &*pod.owner), (Role::Attachment, "vm-uid"));
        assert_eq!(Vec::from_iter(pod.claims), ["image", "mapped"]);
        assert_eq!(Vec::from_iter(pod.unmounted), ["image"]);
    }
}

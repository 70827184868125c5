//! The pods and the claim that the controller creates.

use kube::Resource;
use serde_json::{Value, json};

use super::options::Options;
use super::view::{Role, View, Volumes};
use crate::api::{Vmi, VolumeMode};
use plugfest_contract::layout::{self, HOTPLUG_VOLUME, PRIVATE_PATH, PRIVATE_VOLUME, QEMU};

pub(super) fn pod(options: &Options, view: &View, role: Role, volumes: &Volumes) -> Value {
    let mut pod = match role {
        Role::Launcher => launcher(options, &view.vm),
        Role::Attachment => holder(options, view, layout::ATTACHMENT_ROLE),
        Role::Trigger => holder(options, view, layout::TRIGGER_ROLE),
    };
    for (name, claim_name) in volumes {
        let claim = view.claims.get(claim_name);
        let mode = claim.map(|claim| claim.mode).unwrap_or_default();
        // The runtime makes a block volume's node inside an emptyDir, where the mounter finds it.
        let path = match (role, claim) {
            (Role::Launcher, _) => format!("{PRIVATE_PATH}/{name}"),
            (_, Some(claim)) if mode == VolumeMode::Block => format!("/path/{name}/{}", claim.uid),
            _ => format!("/volumes/{name}"),
        };
        add_claim(&mut pod, name, claim_name, mode, &path);
    }
    pod
}

/// A pod with one container that has no privileges, and the emptyDir [`PRIVATE_VOLUME`].
pub fn bare_pod(image: &str, pull_policy: &str, container: &str, args: &[String]) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "spec": {
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 5,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            // With no cluster DNS, the default policy costs a warning event at every sync.
            "dnsPolicy": "Default",
            "securityContext": {"runAsUser": QEMU, "runAsGroup": QEMU, "fsGroup": QEMU},
            "containers": [{
                "name": container,
                "image": image,
                "imagePullPolicy": pull_policy,
                "args": args,
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "capabilities": {"drop": ["ALL"]},
                },
                "volumeMounts": [{"name": PRIVATE_VOLUME, "mountPath": PRIVATE_PATH}],
                "volumeDevices": [],
            }],
            "volumes": [{"name": PRIVATE_VOLUME, "emptyDir": {}}],
        },
    })
}

/// Gives a [`bare_pod`] a claim at `path`.
pub fn add_claim(pod: &mut Value, name: &str, claim: &str, mode: VolumeMode, path: &str) {
    let volume = json!({"name": name, "persistentVolumeClaim": {"claimName": claim}});
    push(pod, "/spec/volumes", volume);
    match mode {
        VolumeMode::Block => push(pod, DEVICES, json!({"name": name, "devicePath": path})),
        VolumeMode::Filesystem => push(pod, MOUNTS, json!({"name": name, "mountPath": path})),
    }
}

const MOUNTS: &str = "/spec/containers/0/volumeMounts";
const DEVICES: &str = "/spec/containers/0/volumeDevices";

fn push(pod: &mut Value, list: &str, item: Value) {
    if let Some(Value::Array(items)) = pod.pointer_mut(list) {
        items.push(item);
    }
}

fn launcher(options: &Options, vm: &Vmi) -> Value {
    let args = ["internal".to_owned(), "guest".to_owned()];
    let mut pod = bare_pod(&options.image, &options.pull_policy, "compute", &args);
    label(&mut pod, vm, layout::LAUNCHER_ROLE, layout::HOTPLUG_PATH);
    pod["metadata"]["generateName"] = json!(format!("virt-launcher-{}-", vm.name()));
    pod["metadata"]["ownerReferences"] = json!([vm.controller_owner_ref(&())]);
    pod["spec"]["nodeSelector"] = json!(vm.spec.node_selector);
    pod
}

/// A pod that does nothing but hold claims on the launcher's node.
fn holder(options: &Options, view: &View, role: &str) -> Value {
    let args = ["internal".to_owned(), "pause".to_owned()];
    let mut pod = bare_pod(&options.image, &options.pull_policy, "hotplug-disk", &args);
    label(&mut pod, &view.vm, role, "/path");
    let owners = view.launcher().into_iter().map(|launcher| {
        json!({
            "apiVersion": "v1", "kind": "Pod", "controller": true,
            "name": launcher.name, "uid": launcher.uid,
        })
    });
    pod["metadata"]["generateName"] = json!("hp-volume-");
    pod["metadata"]["ownerReferences"] = owners.collect();
    pod["spec"]["terminationGracePeriodSeconds"] = json!(0);
    // With an fsGroup, kubelet would change the owner of a disk in use at every handover.
    pod["spec"]["securityContext"] = json!({"runAsUser": QEMU, "runAsGroup": QEMU});
    // A running VM needs its disks on a cordoned or tainted node too.
    pod["spec"]["tolerations"] = json!([{"operator": "Exists", "effect": "NoSchedule"}]);
    let node = &view.vm.status.node_name;
    pod["spec"]["affinity"] = json!({"nodeAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
            {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]},
        ]},
    }});
    pod
}

/// Makes a [`bare_pod`] one of this VM's, with the hotplug directory at `hotplug_path`.
fn label(pod: &mut Value, vm: &Vmi, role: &str, hotplug_path: &str) {
    pod["metadata"] = json!({
        "labels": {layout::ROLE_LABEL: role, layout::CREATED_BY_LABEL: vm.uid()},
        "annotations": {layout::DOMAIN_ANNOTATION: vm.name()},
    });
    let volume = json!({"name": HOTPLUG_VOLUME, "emptyDir": {}});
    push(pod, "/spec/volumes", volume);
    let mount = json!({
        "name": HOTPLUG_VOLUME, "mountPath": hotplug_path, "mountPropagation": "HostToContainer",
    });
    push(pod, MOUNTS, mount);
}

/// It has no owner: the state must outlive each run of the VM.
pub(super) fn state_claim(options: &Options, vm: &Vmi) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {
            "name": layout::state_claim(vm.name()),
            "labels": {layout::STATE_LABEL: vm.name()},
        },
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": options.state_storage_class,
            "resources": {"requests": {"storage": layout::STATE_SIZE}},
        },
    })
}

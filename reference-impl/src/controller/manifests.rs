//! The objects that the controller creates.

use kube::Resource;
use serde_json::{Value, json};

use super::options::Options;
use super::view::{Migration, Pod, Role, View, Volumes};
use crate::api::{Spec, VirtualMachine, Vmi, VolumeMode};
use plugfest_contract::layout::{self, HOTPLUG_VOLUME, PRIVATE_PATH, PRIVATE_VOLUME, QEMU};

/// With a `migration`, it is for that one's target.
pub(super) fn pod(
    options: &Options,
    view: &View,
    migration: Option<&Migration>,
    role: Role,
    volumes: &Volumes,
) -> Value {
    let owner = migration.map_or(view.launcher(), |it| view.target_of(&it.uid));
    let mut pod = match role {
        Role::Launcher => launcher(options, &view.vm, migration),
        Role::Attachment => holder(options, &view.vm, owner, layout::ATTACHMENT_ROLE),
        Role::Trigger => holder(options, &view.vm, owner, layout::TRIGGER_ROLE),
    };
    if let Some(migration) = migration {
        pod["metadata"]["labels"][layout::MIGRATION_LABEL] = json!(migration.uid);
    }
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

fn launcher(options: &Options, vm: &Vmi, migration: Option<&Migration>) -> Value {
    let args = ["internal".to_owned(), "guest".to_owned()];
    let mut pod = bare_pod(&options.image, &options.pull_policy, "compute", &args);
    label(&mut pod, vm, layout::LAUNCHER_ROLE, layout::HOTPLUG_PATH);
    pod["metadata"]["generateName"] = json!(format!("virt-launcher-{}-", vm.name()));
    place_like(&mut pod, vm);
    if let Some(migration) = migration {
        let mut selector = migration.node_selector.clone();
        selector.extend(vm.spec.node_selector.clone());
        pod["spec"]["nodeSelector"] = json!(selector);
        let labels =
            json!({layout::CREATED_BY_LABEL: vm.uid(), layout::ROLE_LABEL: layout::LAUNCHER_ROLE});
        pod["spec"]["affinity"]["podAntiAffinity"] = json!({
            "requiredDuringSchedulingIgnoredDuringExecution": [
                {"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"},
            ],
        });
    }
    pod
}

fn place_like(pod: &mut Value, vm: &Vmi) {
    pod["metadata"]["ownerReferences"] = json!([vm.controller_owner_ref(&())]);
    pod["spec"]["nodeSelector"] = json!(vm.spec.node_selector);
    pod["spec"]["affinity"] = vm.spec.affinity.clone();
}

/// A pod that does nothing but hold claims on the launcher's node, or where a launcher could go.
fn holder(options: &Options, vm: &Vmi, launcher: Option<&Pod>, role: &str) -> Value {
    let args = ["internal".to_owned(), "pause".to_owned()];
    let mut pod = bare_pod(&options.image, &options.pull_policy, "hotplug-disk", &args);
    label(&mut pod, vm, role, "/path");
    pod["metadata"]["generateName"] = json!("hp-volume-");
    pod["spec"]["terminationGracePeriodSeconds"] = json!(0);
    // With an fsGroup, kubelet would change the owner of a disk in use at every handover.
    pod["spec"]["securityContext"] = json!({"runAsUser": QEMU, "runAsGroup": QEMU});
    let Some(launcher) = launcher else {
        place_like(&mut pod, vm);
        return pod;
    };
    pod["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "v1", "kind": "Pod", "controller": true,
        "name": launcher.name, "uid": launcher.uid,
    }]);
    // A running VM needs its disks on a cordoned or tainted node too.
    pod["spec"]["tolerations"] = json!([{"operator": "Exists", "effect": "NoSchedule"}]);
    let node = &launcher.node;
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

pub(super) fn instance(vm: &VirtualMachine, spec: &Spec) -> Value {
    let template = &vm.spec.template.metadata;
    json!({
        "apiVersion": Vmi::api_version(&()),
        "kind": Vmi::kind(&()),
        "metadata": {
            "name": vm.metadata.name,
            "labels": template.labels,
            "annotations": template.annotations,
            "ownerReferences": [vm.controller_owner_ref(&())],
        },
        "spec": spec,
    })
}

pub(super) fn evacuation(vm: &Vmi) -> Value {
    json!({
        "apiVersion": Vmi::api_version(&()),
        "kind": crate::api::Migration::kind(&()),
        "metadata": {
            "generateName": "kubevirt-evacuation-",
            "annotations": {layout::EVACUATION_ANNOTATION: vm.status.node_name},
            "finalizers": [layout::MIGRATION_FINALIZER],
        },
        "spec": {"vmiName": vm.name()},
    })
}

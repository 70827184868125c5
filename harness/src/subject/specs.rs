//! The manifests of a VM and of its migration, and the changes to its volumes.

use plugfest_contract::layout::{MIGRATION_FINALIZER, QEMU, REGION_ANNOTATION};
use plugfest_reference::api::{Disk, Source, Spec, VolumeRequest};
use plugfest_reference::requests::apply;
use serde_json::{Map, Value, json};

use super::kinds::{KUBEVIRT_KINDS, Kinds, REFERENCE_KINDS};
use crate::error::{Doing, Result};
use crate::probe::{BLANK_DISK, serial_of};
use crate::scenario::{EvictionStrategy, RunStrategy};

/// On a migration: the scenario's name for it.
pub(super) const CALLED_ANNOTATION: &str = "plugfest.test/called";
const FIRMWARE: &str = "00000000-0000-4000-8000-000000000000";

pub struct Volume {
    pub name: String,
    pub claim: String,
    pub identity: String,
    /// More than one VM is given its disk. QEMU would refuse the second.
    pub is_shared: bool,
    pub is_data_volume: bool,
}

pub enum Edit {
    Add(Vec<Volume>),
    Remove(Vec<String>),
}

pub struct NewVm<'a> {
    pub name: &'a str,
    /// Those of the nodes that it may run on. It starts on the first, if it can.
    pub node_selectors: Vec<Value>,
    pub eviction_strategy: EvictionStrategy,
    pub disks: Vec<Volume>,
    pub has_state: bool,
    /// The part of each disk that its guest writes.
    pub region: String,
}

/// A guest with no operating system lets go of a disk on no other bus.
pub(super) fn on_the_bus() -> Value {
    json!({"bus": "scsi"})
}

/// Who takes a VM's manifest.
#[derive(Clone, Copy, PartialEq)]
pub enum VmApi {
    Reference,
    /// With no webhook in front of it.
    VirtController,
    Installed,
}

impl VmApi {
    pub fn kinds(self) -> Kinds {
        match self {
            Self::Reference => REFERENCE_KINDS,
            Self::VirtController | Self::Installed => KUBEVIRT_KINDS,
        }
    }

    pub fn manifest(self, vm: NewVm) -> Result<Value> {
        let mut spec = Spec::default();
        (vm.disks.into_iter())
            .try_for_each(|disk| apply(&mut spec, &self.addition(disk, false)))
            .doing("describe a VM")?;
        let mut manifest = json!({
            "apiVersion": self.kinds().instances.0,
            "kind": "VirtualMachineInstance",
            "metadata": {"name": vm.name, "annotations": {REGION_ANNOTATION: vm.region}},
            "spec": spec.volumes_patch(),
        });
        place(&mut manifest["spec"], &vm.node_selectors);
        if vm.eviction_strategy != EvictionStrategy::None {
            manifest["spec"]["evictionStrategy"] = json!(vm.eviction_strategy);
        }
        if vm.has_state {
            manifest["spec"]["domain"]["devices"]["tpm"] = json!({"persistent": true});
        }
        if self != Self::Reference {
            leave_out_devices(&mut manifest["spec"]);
        }
        match self {
            Self::Reference => {}
            Self::VirtController => admit(&mut manifest),
            Self::Installed => add_blank_disk(&mut manifest["spec"]),
        }
        Ok(manifest)
    }

    /// With that instance's manifest as its template. `data_volumes` are those that it boots with.
    pub fn virtual_machine(
        self,
        mut instance: Value,
        strategy: RunStrategy,
        data_volumes: &[&str],
    ) -> Value {
        let metadata = instance["metadata"].as_object_mut();
        let name = metadata.and_then(|it| it.remove("name"));
        let mut spec = json!({
            "runStrategy": strategy,
            "template": {"metadata": instance["metadata"], "spec": instance["spec"]},
        });
        if self == Self::VirtController {
            // A template has no status, and the webhook would choose the firmware's identity.
            spec["template"]["metadata"]["annotations"]["kubevirt.io/nonroot"] = json!("true");
            spec["template"]["spec"]["domain"]["firmware"] =
                json!({"uuid": FIRMWARE, "serial": FIRMWARE});
            let template = |name| json!({"metadata": {"name": name}, "spec": {}});
            spec["dataVolumeTemplates"] = data_volumes.iter().map(template).collect();
        }
        json!({
            "apiVersion": self.kinds().virtual_machines.0,
            "kind": "VirtualMachine",
            "metadata": {"name": name},
            "spec": spec,
        })
    }

    /// With what KubeVirt's webhook would add. `target` selects a node.
    pub fn migration(self, vm: &str, called: Option<&str>, target: Option<&Value>) -> Value {
        let mut manifest = json!({
            "apiVersion": self.kinds().migrations.0,
            "kind": "VirtualMachineInstanceMigration",
            "metadata": {
                "generateName": format!("{}-", called.unwrap_or("migration")),
                "labels": {"kubevirt.io/vmi-name": vm},
                "annotations": called.map(|it| json!({CALLED_ANNOTATION: it})),
                "finalizers": [MIGRATION_FINALIZER],
            },
            "spec": {"vmiName": vm},
        });
        if let Some(target) = target {
            manifest["spec"]["addedNodeSelector"] = target.clone();
        }
        manifest
    }

    pub(super) fn requests(self, edit: Edit) -> Vec<VolumeRequest> {
        match edit {
            Edit::Add(new) => Vec::from_iter(new.into_iter().map(|it| self.addition(it, true))),
            Edit::Remove(names) => {
                Vec::from_iter(names.into_iter().map(|name| VolumeRequest::Remove { name }))
            }
        }
    }

    fn addition(self, volume: Volume, hotpluggable: bool) -> VolumeRequest {
        let mut more = Map::new();
        if self != Self::Reference {
            more.insert("disk".to_owned(), on_the_bus());
            more.extend(
                volume
                    .is_shared
                    .then(|| ("shareable".to_owned(), json!(true))),
            );
        }
        let serial = Some(match self {
            Self::Installed => serial_of(&volume.identity),
            _ => volume.identity,
        });
        let name = volume.name.clone();
        VolumeRequest::Add {
            name: volume.name,
            disk: Disk { name, serial, more },
            volume_source: match volume.is_data_volume {
                true => Source::DataVolume {
                    name: volume.claim,
                    hotpluggable,
                },
                false => Source::of_claim(&volume.claim, hotpluggable),
            },
        }
    }
}

/// A `nodeSelector` would bind a migration's target too, so a VM that may move gets an affinity.
fn place(spec: &mut Value, selectors: &[Value]) {
    let term = |selector: &Value| {
        let labels = selector.as_object().into_iter().flatten();
        let expressions =
            labels.map(|(key, it)| json!({"key": key, "operator": "In", "values": [it]}));
        json!({"matchExpressions": Vec::from_iter(expressions)})
    };
    match selectors {
        [] => {}
        [only] => spec["nodeSelector"] = only.clone(),
        [first, ..] => {
            spec["affinity"] = json!({"nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {
                    "nodeSelectorTerms": Vec::from_iter(selectors.iter().map(term)),
                },
                "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term(first)}],
            }})
        }
    }
}

/// It has no operating system, so it needs nothing but its disks, and nothing to shut down.
fn leave_out_devices(spec: &mut Value) {
    spec["terminationGracePeriodSeconds"] = json!(0);
    spec["domain"]["resources"] = json!({"requests": {"memory": "32Mi"}});
    for device in [
        "PodInterface",
        "GraphicsDevice",
        "SerialConsole",
        "MemBalloon",
    ] {
        spec["domain"]["devices"][format!("autoattach{device}")] = json!(false);
    }
}

/// With no permanent disk, the launcher plugs a hotplugged one whatever its phase. Real VMs have one.
fn add_blank_disk(spec: &mut Value) {
    let volume = json!({"name": BLANK_DISK, "emptyDisk": {"capacity": "2Mi"}});
    let disk = json!({"name": BLANK_DISK, "disk": on_the_bus()});
    for (list, item) in [("/volumes", volume), ("/domain/devices/disks", disk)] {
        if let Some(Value::Array(items)) = spec.pointer_mut(list) {
            items.push(item);
        }
    }
}

/// The volume of the blank disk, which the reference's types cannot hold since it has no claim.
pub(super) struct BlankVolume {
    list: &'static str,
    index: usize,
    volume: Value,
}

impl BlankVolume {
    /// Takes it out of an instance or a VirtualMachine.
    pub fn take(vm: &mut Value) -> Option<Self> {
        let lists = ["/spec/volumes", "/spec/template/spec/volumes"];
        lists.into_iter().find_map(|list| {
            let volumes = vm.pointer_mut(list)?.as_array_mut()?;
            let index = volumes.iter().position(|it| it["name"] == BLANK_DISK)?;
            let volume = volumes.remove(index);
            Some(Self {
                list,
                index,
                volume,
            })
        })
    }

    /// At its old place, if the patch replaces the volumes.
    pub fn put_back(self, patch: &mut Value) {
        if let Some(Value::Array(volumes)) = patch.pointer_mut(self.list) {
            volumes.insert(self.index.min(volumes.len()), self.volume);
        }
    }
}

/// Adds what KubeVirt's webhook would.
fn admit(vm: &mut Value) {
    // Newer releases have another name for it, and still know this one.
    vm["metadata"]["finalizers"] = json!(["foregroundDeleteVirtualMachine"]);
    vm["spec"]["architecture"] = json!(crate::cluster::ARCHITECTURE);
    vm["status"] = json!({"runtimeUser": QEMU});
}

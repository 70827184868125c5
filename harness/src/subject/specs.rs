//! A VM's manifest, and the changes to its volumes.

use plugfest_contract::layout::{QEMU, REGION_ANNOTATION};
use plugfest_reference::api::{ClaimSource, Disk, Spec};
use plugfest_reference::requests::{Refusal, add_volume, remove_volume};
use serde_json::{Value, json};

use super::kinds::{KUBEVIRT_VMS, REFERENCE_VMS};
use crate::error::{Doing, Result};
use crate::objects::Kind;
use crate::probe::{BLANK_DISK, serial_of};

pub struct Volume {
    pub name: String,
    pub claim: String,
    pub identity: String,
    /// More than one VM is given its disk. QEMU would refuse the second.
    pub is_shared: bool,
}

pub enum Edit {
    Add(Vec<Volume>),
    Remove(Vec<String>),
}

pub struct NewVm<'a> {
    pub name: &'a str,
    pub node_selector: Value,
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
    pub fn kind(self) -> Kind {
        match self {
            Self::Reference => REFERENCE_VMS,
            Self::VirtController | Self::Installed => KUBEVIRT_VMS,
        }
    }

    pub fn manifest(self, vm: NewVm) -> Result<Value> {
        let mut spec = Spec::default();
        let shared: Vec<_> = vm.disks.iter().map(|it| it.is_shared).collect();
        (vm.disks.into_iter())
            .try_for_each(|disk| self.add(&mut spec, disk, false))
            .doing("describe a VM")?;
        let mut manifest = json!({
            "apiVersion": self.kind().0,
            "kind": "VirtualMachineInstance",
            "metadata": {"name": vm.name, "annotations": {REGION_ANNOTATION: vm.region}},
            "spec": self.volumes_of(&spec),
        });
        manifest["spec"]["nodeSelector"] = vm.node_selector;
        if vm.has_state {
            manifest["spec"]["domain"]["devices"]["tpm"] = json!({"persistent": true});
        }
        if self != Self::Reference {
            leave_out_devices(&mut manifest["spec"]);
            for (index, _) in shared.iter().enumerate().filter(|(_, it)| **it) {
                manifest["spec"]["domain"]["devices"]["disks"][index]["shareable"] = json!(true);
            }
        }
        match self {
            Self::Reference => {}
            Self::VirtController => admit(&mut manifest),
            Self::Installed => add_blank_disk(&mut manifest["spec"]),
        }
        Ok(manifest)
    }

    /// The merge patch that makes this change to a VM with that spec.
    pub(super) fn patch(self, mut spec: Spec, edit: Edit) -> Result<Value, Refusal> {
        match edit {
            Edit::Add(new) => (new.into_iter()).try_for_each(|it| self.add(&mut spec, it, true))?,
            Edit::Remove(names) => names
                .iter()
                .try_for_each(|it| remove_volume(&mut spec, it))?,
        }
        Ok(json!({"spec": self.volumes_of(&spec)}))
    }

    fn add(self, spec: &mut Spec, volume: Volume, hotpluggable: bool) -> Result<(), Refusal> {
        let disk = Disk {
            name: volume.name,
            serial: Some(match self {
                Self::Installed => serial_of(&volume.identity),
                _ => volume.identity,
            }),
        };
        let source = ClaimSource {
            claim_name: volume.claim,
            hotpluggable,
        };
        add_volume(spec, disk, source)
    }

    fn volumes_of(self, spec: &Spec) -> Value {
        let disks = spec.domain.devices.disks.iter().map(|disk| {
            let mut disk = json!(disk);
            if self != Self::Reference {
                disk["disk"] = on_the_bus();
            }
            disk
        });
        json!({"volumes": spec.volumes, "domain": {"devices": {"disks": Vec::from_iter(disks)}}})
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

/// Adds what KubeVirt's webhook would.
fn admit(vm: &mut Value) {
    // Newer releases have another name for it, and still know this one.
    vm["metadata"]["finalizers"] = json!(["foregroundDeleteVirtualMachine"]);
    vm["spec"]["architecture"] = json!(crate::cluster::ARCHITECTURE);
    vm["status"] = json!({"runtimeUser": QEMU});
}

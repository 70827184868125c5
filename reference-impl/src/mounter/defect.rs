//! The mounter's defects.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::migration::{Copy, Part};
use super::plan::Targets;
use super::pod_dir::Backing;
use super::record::Record;
use super::source::Source;
use crate::api::{Vmi, VolumeStatus};
use crate::defect::Defect;
use crate::guest::protocol::Run;
use plugfest_contract::Device;

/// A VM's UID, and its name for a volume.
type Key = (String, String);

pub(super) struct Hooks {
    defect: Option<Defect>,
    memory: RefCell<Memory>,
}

/// What a mounter with a defect trusts in place of the node.
#[derive(Default)]
struct Memory {
    /// Each volume that this process has seen wanted.
    known: BTreeSet<Key>,
    /// The name under which each claim was first mounted.
    first_names: BTreeMap<String, String>,
    /// The pod that each volume was last found in, and whether the path to it is still known.
    paths: BTreeMap<Key, (String, bool)>,
    /// For each volume name, the UID of the VM that had it first, and its device there.
    devices: BTreeMap<String, (String, Device)>,
    /// Each launcher's UID with each volume whose unmount has been tried.
    tried: BTreeSet<(String, String)>,
    /// The volumes that have a node or a mount in the launcher of this pass.
    present: BTreeSet<String>,
    /// Each launcher's UID with each block volume that it has been seen to be allowed.
    granted: BTreeSet<(String, String)>,
    /// The VM of this pass has no object any more.
    vm_is_gone: bool,
    /// It runs on another node.
    vm_has_left: bool,
    /// For each VM's namespace and name, the volumes that count as mounted, and for which UID.
    mounted: BTreeMap<(String, String), BTreeMap<String, String>>,
}

impl Hooks {
    pub fn new(defect: Option<Defect>) -> Self {
        let memory = RefCell::default();
        Self { defect, memory }
    }

    pub fn record(&self, vm: Option<&Vmi>, part: Option<Part>, mut record: Record) -> Record {
        if let (Some(Defect::ForgetOnRestart), Some(vm)) = (self.defect, vm) {
            let known = &mut self.memory.borrow_mut().known;
            known.extend(vm.spec.hotplug_volumes().map(|it| key(vm.uid(), &it.name)));
            (record.volumes).retain(|name, _| known.contains(&key(vm.uid(), name)));
        }
        if self.defect == Some(Defect::UnmountNotRetried) {
            let tried = &mut self.memory.borrow_mut().tried;
            let running = vm.into_iter().filter(|vm| !vm.has_ended());
            for volume in running.flat_map(|vm| vm.spec.hotplug_volumes()) {
                tried.remove(&key(&record.launcher_uid, &volume.name));
            }
            (record.volumes).retain(|name, _| !tried.contains(&key(&record.launcher_uid, name)));
        }
        self.memory.borrow_mut().vm_is_gone = vm.is_none();
        self.memory.borrow_mut().vm_has_left = matches!(part, Some(Part::Left(_)));
        record
    }

    pub fn is_shared(&self, is_shared: bool) -> bool {
        is_shared || self.defect == Some(Defect::UnsharedDiskMigrates)
    }

    pub fn run(&self, vm: &Vmi, copy: &Copy, run: Run) -> Run {
        let has_failed = (vm.status.migration_state.as_ref()).is_some_and(|it| it.failed);
        match self.defect {
            Some(Defect::SourceKeepsWriting) if matches!(copy, Copy::Complete(_)) => Run::Write,
            Some(Defect::PausedAfterFailure) if has_failed => Run::AsBefore,
            _ => run,
        }
    }

    pub fn targets(&self, record: &Record, mut targets: Targets) -> Targets {
        // Neither bug would last in a mounter that looked at what is really there.
        if let Some(Defect::ForgetOnRestart | Defect::SharedVolumeSpec) = self.defect {
            targets.retain(|name, _| record.volumes.contains_key(name));
        }
        if self.defect == Some(Defect::UnmountNotRetried) {
            let tried = &self.memory.borrow().tried;
            targets.retain(|name, _| !tried.contains(&key(&record.launcher_uid, name)));
        }
        if self.defect == Some(Defect::StaleDeviceKept) {
            let present = targets.iter().filter(|(_, it)| it.backing.is_some());
            self.memory.borrow_mut().present = present.map(|(name, _)| name.clone()).collect();
        }
        // After kubevirt/kubevirt#14825: a rule that was set once is taken to be there still.
        if self.defect == Some(Defect::LostRuleNotRestored) {
            let granted = &mut self.memory.borrow_mut().granted;
            granted.retain(|(uid, name)| *uid != record.launcher_uid || targets.contains_key(name));
            for (name, target) in &mut targets {
                if let Some(Backing::Block(_)) = target.backing {
                    let key = key(&record.launcher_uid, name);
                    target.usable |= granted.contains(&key);
                    granted.extend(target.usable.then_some(key));
                }
            }
        }
        targets
    }

    pub fn to_mount<'a>(&self, vm: &'a Vmi, wanted: &[&'a VolumeStatus]) -> Vec<&'a VolumeStatus> {
        let mut entries = wanted.to_vec();
        if self.defect == Some(Defect::RemountRemoved) {
            entries.extend(vm.status.volume_status.iter().filter(|it| {
                it.phase.is_mounted() && !it.hotplug_volume.uid.is_empty() && !wanted.contains(it)
            }));
        }
        // After kubevirt/kubevirt#7032, where what is kept under a VM's name outlives that VM.
        if self.defect == Some(Defect::MountsByVmName) {
            let all = &mut self.memory.borrow_mut().mounted;
            let mounted = all.entry(key(vm.namespace(), vm.name())).or_default();
            mounted.retain(|_, uid| uid != vm.uid());
            entries.retain(|it| !mounted.contains_key(&it.name));
            let own = entries.iter().filter(|it| it.phase.is_mounted());
            mounted.extend(own.map(|it| (it.name.clone(), vm.uid().to_owned())));
        }
        entries
    }

    /// `fixed` are the devices that the VM booted with.
    pub fn source(
        &self,
        vm_uid: &str,
        entry: &VolumeStatus,
        fixed: &BTreeSet<Device>,
        found: Option<Source>,
    ) -> io::Result<Option<Source>> {
        let (memory, pod) = (&mut *self.memory.borrow_mut(), &entry.hotplug_volume);
        match (self.defect, found) {
            (Some(Defect::MissingSourceIsError), None) => {
                Err(io::Error::other(format!("it is not in pod {}", pod.name)))
            }
            (Some(Defect::WrongDisk), Some(Source::Block(device))) => {
                Ok(Some(Source::Block(*fixed.first().unwrap_or(&device))))
            }
            (Some(Defect::SharedVolumeSpec), found) => {
                let first = memory.first_names.entry(entry.claim().to_owned());
                first.or_insert_with(|| entry.name.clone());
                Ok(found)
            }
            (Some(Defect::ClearDevicePath), found) => {
                let path = memory.paths.entry(key(vm_uid, &entry.name)).or_default();
                if path.0 != pod.uid {
                    *path = (pod.uid.clone(), true);
                }
                Ok(found.filter(|_| path.1))
            }
            (Some(Defect::DeviceByName), Some(Source::Block(device))) => {
                let first = memory.devices.entry(entry.name.clone());
                let (owner, known) = first.or_insert_with(|| (vm_uid.to_owned(), device));
                if owner == vm_uid {
                    *known = device;
                }
                Ok(Some(Source::Block(*known)))
            }
            (Some(Defect::TruncateOnRestart), Some(Source::Image(image))) => {
                if memory.known.insert(key(vm_uid, &entry.name)) && entry.phase.is_mounted() {
                    image.set_len(0)?;
                }
                Ok(Some(Source::Image(image)))
            }
            // After kubevirt/kubevirt#9263: what is there is never compared with its source.
            (Some(Defect::StaleDeviceKept), _) if memory.present.contains(&entry.name) => Ok(None),
            (_, found) => Ok(found),
        }
    }

    pub fn to_unmount(&self, names: BTreeSet<String>) -> BTreeSet<String> {
        match self.defect {
            // The next has its turn only once this one is gone.
            Some(Defect::UnmountAborts) => names.into_iter().take(1).collect(),
            // After deckhouse/virtualization#2581, where a mount that is left keeps the launcher
            // from going. Here the cleanup needs the VM's object.
            Some(Defect::GoneVmKeepsMounts) if self.memory.borrow().vm_is_gone => BTreeSet::new(),
            Some(Defect::LeftLauncherKeepsMounts) if self.memory.borrow().vm_has_left => {
                BTreeSet::new()
            }
            _ => names,
        }
    }

    /// The device whose rule goes with an unplugged volume.
    pub fn rule(&self, device: Option<Device>) -> Option<Device> {
        // KubeVirt's agent undoes a block volume in two steps, and this leaves out the cgroup's.
        device.filter(|_| self.defect != Some(Defect::DeviceRuleKept))
    }

    /// The name of the target to take away.
    pub fn target_of(
        &self,
        vm_uid: &str,
        name: &str,
        record: &Record,
        targets: &Targets,
    ) -> io::Result<String> {
        let memory = &mut *self.memory.borrow_mut();
        match self.defect {
            Some(Defect::MissingTargetIsError) if !targets.contains_key(name) => {
                return Err(io::Error::other("it is not in the launcher"));
            }
            Some(Defect::SharedVolumeSpec) => {
                let entry = record.volumes.get(name);
                if let Some(first) = entry.and_then(|it| memory.first_names.get(&it.claim)) {
                    return Ok(first.clone());
                }
            }
            Some(Defect::ClearDevicePath) => {
                memory.paths.entry(key(vm_uid, name)).or_default().1 = false;
            }
            Some(Defect::DeviceByName) => {
                (memory.devices).retain(|known, (owner, _)| known != name || owner != vm_uid);
            }
            Some(Defect::UnmountNotRetried) => {
                memory.tried.insert(key(&record.launcher_uid, name));
            }
            _ => {}
        }
        Ok(name.to_owned())
    }
}

fn key(vm_uid: &str, name: &str) -> Key {
    (vm_uid.to_owned(), name.to_owned())
}

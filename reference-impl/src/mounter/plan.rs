//! The mounter's decisions for one VM: what to mount, what the guest has, what to unmount, and
//! what to report.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use kube::ResourceExt;

use super::pod_dir::Backing;
use super::record::Record;
use crate::api::{Status, VmPhase, Vmi, VolumePhase, VolumeStatus};
use crate::guest::DiskSpec;
use crate::guest::protocol::Domain;
use plugfest_contract::Device;
use plugfest_contract::layout::{HOTPLUG_PATH, IMAGE_SUFFIX, PRIVATE_PATH, REGION_ANNOTATION};

/// What is in a launcher's hotplug directory, by volume name.
pub(super) type Targets = BTreeMap<String, Target>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Target {
    /// Nothing for the empty file that a mount goes on.
    pub backing: Option<Backing>,
    /// The guest owns it, and may open it.
    pub usable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    Nothing,
    AwaitSource,
    /// Make the target from the source, in place of whatever is there.
    Mount,
    /// Only the owner or the device rule is missing.
    Grant,
}

/// The entries that the mounter should have in the guest.
pub(super) fn wanted<'a>(vm: &'a Vmi, record: &Record) -> Vec<&'a VolumeStatus> {
    let in_spec = BTreeSet::from_iter(vm.spec.hotplug_volumes().map(|it| (&*it.name, it.claim())));
    let is_wanted = |entry: &&VolumeStatus| {
        let recorded = record.volumes.get(&entry.name);
        entry.phase.is_with_mounter()
            && in_spec.contains(&(&*entry.name, entry.claim()))
            // Another claim's disk under this name has to be unplugged first.
            && recorded.is_none_or(|recorded| recorded.claim == entry.claim())
    };
    vm.status.volume_status.iter().filter(is_wanted).collect()
}

pub(super) fn change(target: Option<Target>, source: Option<Backing>) -> Change {
    let mounted = target.and_then(|target| target.backing);
    match (mounted, source) {
        (None, None) => Change::AwaitSource,
        // They differ when the volume was detached, and came back as another device.
        (_, Some(source)) if mounted != Some(source) => Change::Mount,
        _ if target.is_some_and(|target| target.usable) => Change::Nothing,
        _ => Change::Grant,
    }
}

pub(super) fn domain(vm: &Vmi, wanted: &[&VolumeStatus], targets: &Targets) -> Domain {
    let identity_of = vm.identities();
    let disk = |name: &str, claim: &str, path| DiskSpec {
        name: name.to_owned(),
        identity: identity_of(name, claim),
        path,
    };
    let region = vm.annotations().get(REGION_ANNOTATION);
    let mut domain = Domain {
        region: region.and_then(|it| it.parse().ok()),
        ..Default::default()
    };
    for (name, claim) in vm.fixed_volumes() {
        let path = Path::new(PRIVATE_PATH).join(&name);
        domain.open.push(disk(&name, &claim, path));
    }
    for entry in wanted.iter().filter(|entry| entry.phase.is_mounted()) {
        match usable(targets, &entry.name) {
            Some(backing) => {
                let path = Path::new(HOTPLUG_PATH).join(file_name(&entry.name, backing));
                domain.open.push(disk(&entry.name, entry.claim(), path));
            }
            None => drop(domain.keep.insert(entry.name.clone())),
        }
    }
    domain
}

/// The record finds a target that is already gone, and the directory one whose record was lost.
pub(super) fn unwanted(
    wanted: &[&VolumeStatus],
    record: &Record,
    targets: &Targets,
    in_guest: &BTreeSet<String>,
) -> BTreeSet<String> {
    let wanted = names_of(wanted);
    (record.volumes.keys().chain(targets.keys()))
        .filter(|name| !in_guest.contains(*name) && !wanted.contains(name))
        .cloned()
        .collect()
}

fn names_of<'a>(entries: &[&'a VolumeStatus]) -> BTreeSet<&'a String> {
    entries.iter().map(|it| &it.name).collect()
}

/// The device whose rule goes with this volume, unless another disk of the VM is the same device.
pub(super) fn rule_to_remove(
    name: &str,
    record: &Record,
    targets: &Targets,
    fixed: &BTreeSet<Device>,
) -> Option<Device> {
    let device_of = |name: &str| match targets.get(name).and_then(|target| target.backing) {
        Some(Backing::Block(device)) => Some(device),
        _ => record.volumes.get(name)?.device,
    };
    let device = device_of(name)?;
    let mut others = (record.volumes.keys().chain(targets.keys())).filter(|other| *other != name);
    let shared = fixed.contains(&device) || others.any(|other| device_of(other) == Some(device));
    (!shared).then_some(device)
}

/// The status once the node is as `record`, `targets` and `in_guest` say.
pub(super) fn status(
    vm: &Vmi,
    record: &Record,
    targets: &Targets,
    in_guest: &BTreeSet<String>,
) -> Status {
    let mut status = vm.status.clone();
    let fixed = vm.fixed_volumes();
    if fixed.iter().all(|(name, _)| in_guest.contains(name)) {
        status.phase = VmPhase::Running;
    }
    let wanted = names_of(&wanted(vm, record));
    let mut free = free_targets(
        vm.status
            .volume_status
            .iter()
            .map(|it| &it.target)
            .collect(),
    );
    for entry in &mut status.volume_status {
        let name = entry.name.clone();
        let is_wanted = wanted.contains(&name);
        let is_there =
            targets.contains_key(&name) || (record.volumes.contains_key(&name) && !is_wanted);
        if !entry.phase.is_with_mounter() {
            continue;
        } else if in_guest.contains(&name) {
            // A volume that was wanted again before its unmount was reported keeps its target.
            if entry.target.is_empty() {
                entry.target = free.next().unwrap_or_default();
            }
            let message = format!("volume {name} is {} in the guest", entry.target);
            entry.enter(VolumePhase::Ready, "VolumeReady", message);
        } else if is_wanted && entry.phase == VolumePhase::AttachedToNode {
            // A migration's target has only the disks that were mounted at the handoff.
            if usable(targets, &name).is_some() && vm.status.migration().is_none() {
                let message = format!("volume {name} is mounted in the launcher");
                entry.enter(VolumePhase::MountedToPod, "VolumeMountedToPod", message);
            }
        } else if !is_there {
            entry.target.clear();
            let message = format!("volume {name} is unmounted from the launcher");
            entry.enter(
                VolumePhase::UnMountedFromPod,
                "VolumeUnMountedFromPod",
                message,
            );
        }
    }
    status
}

/// For a VM that is deleted or has lost its guest. KubeVirt's controller leaves that to the node agent.
pub(super) fn last_status(vm: &Vmi) -> Option<Status> {
    let phase = match vm.metadata.deletion_timestamp {
        Some(_) => VmPhase::Succeeded,
        None => VmPhase::Failed,
    };
    matches!(vm.status.phase, VmPhase::Scheduled | VmPhase::Running).then(|| Status {
        phase,
        ..vm.status.clone()
    })
}

pub(super) fn file_name(volume: &str, backing: Backing) -> String {
    match backing {
        Backing::Block(_) => volume.to_owned(),
        Backing::Image { .. } => format!("{volume}{IMAGE_SUFFIX}"),
    }
}

pub(super) fn usable(targets: &Targets, name: &str) -> Option<Backing> {
    targets.get(name).filter(|target| target.usable)?.backing
}

/// `sda` to `sdz`, then `sdaa`.
fn free_targets(taken: BTreeSet<&String>) -> impl Iterator<Item = String> {
    fn letters(number: usize) -> String {
        let last = char::from(b'a' + (number % 26) as u8);
        match number / 26 {
            0 => last.to_string(),
            rest => format!("{}{last}", letters(rest - 1)),
        }
    }
    let names = (0..).map(|number| format!("sd{}", letters(number)));
    names.filter(move |name| !taken.contains(name))
}

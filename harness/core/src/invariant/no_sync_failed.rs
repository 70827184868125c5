//! `no-sync-failed`. Events are rate-limited, so the condition is watched as well.

use std::collections::{BTreeMap, BTreeSet};

use plugfest_contract::layout::HOTPLUG_VOLUME;

use super::check::{Breaches, Check};
use crate::history::{Detail, Event, INJECTED, Intent, Life, Role, SyncReport, World};
use crate::scenario::{Consumer, DamageKind, VmPhase};

#[derive(Default)]
pub(super) struct NoSyncFailed {
    /// The disks that were unplugged and have not been plugged again. An event can outlast its VM.
    removed: BTreeSet<(Consumer, String)>,
    /// The disks that a step has made busy, each with that step's gate until it is released. An event
    /// can come late, so a disk stays here until it is plugged again or the trial is at rest.
    busy: BTreeMap<(Consumer, String), Option<String>>,
    /// The VirtualMachines whose template a step has patched.
    patched: BTreeSet<String>,
}

impl Check for NoSyncFailed {
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches) {
        let (vm, text, report) = match event {
            Event::Intent(Intent::Unplug { vm, name }) => {
                self.removed
                    .insert((Consumer::Vm(vm.clone()), name.clone()));
                return;
            }
            Event::Intent(Intent::Plug { vm, disk }) => {
                let disk = (Consumer::Vm(vm.clone()), disk.name.clone());
                self.removed.remove(&disk);
                return self.busy.retain(|it, gate| *it != disk || gate.is_some());
            }
            Event::Damage {
                gate,
                vm,
                disk,
                harm: DamageKind::Busy,
            } => {
                let disk = (Consumer::Vm(vm.clone()), disk.name.clone());
                return drop(self.busy.insert(disk, Some(gate.clone())));
            }
            Event::Released { gate } => {
                return (self.busy.values_mut()).for_each(|it| drop(it.take_if(|it| it == gate)));
            }
            Event::Intent(Intent::PatchTemplate { vm }) => {
                return self.patched.extend([vm.clone()]);
            }
            Event::VirtualMachine(it) if !self.patched.contains(&it.name) => {
                let (vm, Some(message)) =
                    (Consumer::Vm(it.name.clone()), it.restart_required.clone())
                else {
                    return;
                };
                return breaches.add(None, Detail::RestartRequired { vm, message });
            }
            Event::Rest { .. } => return self.busy.clear(),
            Event::ApiEvent(event)
                if event.kind == "VirtualMachineInstance"
                    && ["SyncFailed", "HotplugFailed"].contains(&event.reason.as_str()) =>
            {
                let (reason, message) = (event.reason.clone(), event.message.clone());
                let report = SyncReport::Event { reason, message };
                (&event.name, &event.message, report)
            }
            Event::Vm(vm)
                if vm.phase == VmPhase::Running
                    && let Some(why) = &vm.unsynchronized =>
            {
                let message = why.clone();
                (&vm.name, why, SyncReport::Condition { message })
            }
            _ => return,
        };
        let (vm, disks) = (Consumer::Vm(vm.clone()), disks_in(text));
        let is_kept_busy = |disk: &&str| self.busy.contains_key(&(vm.clone(), disk.to_string()));
        // virt-handler reports it when the launcher of a deleted VM ends in the middle of a command.
        let lost_a_launcher = !world.desired.consumers.contains_key(&vm)
            && text.contains("sending command")
            && text.contains("code = Unavailable");
        // The source's virt-handler reports it when it closes the connection under a command of its own.
        let left_a_launcher = text.contains("the client connection is closing")
            && (world.migrations.iter()).any(|it| vm == Consumer::Vm(it.vm.clone()));
        if lost_a_launcher
            || left_a_launcher
            || text.contains(INJECTED)
            || (!disks.is_empty() && disks.iter().all(is_kept_busy))
        {
            return;
        }
        // Such an error is about the VM. It counts as about a volume if it names that one and no other.
        let volume_of = |disk: &&str| world.volume_of_disk(&vm, disk);
        let volumes: BTreeSet<_> = disks.iter().filter_map(volume_of).collect();
        let is_removed = |disk: &&str| self.removed.contains(&(vm.clone(), disk.to_string()));
        let is_gone = |uid| {
            (world.all_pods.get(uid))
                .is_some_and(|it| it.role == Role::Attachment && it.life != Life::Live)
        };
        let volume = volumes.first().copied().filter(|_| volumes.len() == 1);
        // The subject gives its failures no code, so here its words are all that there is to go by.
        let is_a_mount = text.contains("failed to mount") && !disks.is_empty();
        let detail = match report {
            _ if is_a_mount && disks.iter().all(is_removed) => {
                Detail::MountOfRemovedDisk { vm, report }
            }
            _ if is_a_mount && text.split('/').any(is_gone) => {
                Detail::MountFromGonePod { vm, report }
            }
            SyncReport::Event { .. } => Detail::FailureEvent { vm, report },
            SyncReport::Condition { .. } => Detail::OutOfSync { vm, report },
        };
        breaches.add(volume, detail);
    }
}

/// Each word that comes after "volume", or in a path after the launcher's hotplug directory.
fn disks_in(text: &str) -> Vec<&str> {
    let words = text.split(|it: char| !it.is_alphanumeric() && it != '-');
    let words: Vec<_> = words.filter(|it| !it.is_empty()).collect();
    let is_a_disk = |pair: &&[&str]| ["volume", HOTPLUG_VOLUME].contains(&pair[0]);
    words.windows(2).filter(is_a_disk).map(|it| it[1]).collect()
}

//! `no-sync-failed`. Events are rate-limited, so the condition is watched as well.

use std::collections::BTreeSet;

use plugfest_contract::layout::HOTPLUG_VOLUME;

use super::{Breaches, Check};
use crate::history::{Event, INJECTED, Intent, Life, Role, World};
use crate::scenario::{Consumer, Harm, VmPhase};

pub const MOUNTS_THE_REMOVED: &str = "tried to mount a disk that was removed, and";
pub const MOUNTS_FROM_THE_GONE: &str = "tried to mount from a pod that had gone, and";

#[derive(Default)]
pub(super) struct NoSyncFailed {
    /// The disks that were unplugged and have not been plugged again. An event can outlast its VM.
    removed: BTreeSet<(Consumer, String)>,
}

impl Check for NoSyncFailed {
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches) {
        let (vm, text) = match event {
            Event::Intent(Intent::Unplug { vm, name }) => {
                self.removed
                    .insert((Consumer::Vm(vm.clone()), name.clone()));
                return;
            }
            Event::Intent(Intent::Plug { vm, disk }) => {
                self.removed
                    .remove(&(Consumer::Vm(vm.clone()), disk.name.clone()));
                return;
            }
            Event::ApiEvent(event)
                if event.kind == "VirtualMachineInstance"
                    && ["SyncFailed", "HotplugFailed"].contains(&event.reason.as_str()) =>
            {
                (
                    &event.name,
                    format!("got the event {}: {}", event.reason, event.message),
                )
            }
            Event::Vm(vm) if vm.phase == VmPhase::Running => match &vm.unsynchronized {
                Some(why) => (
                    &vm.name,
                    format!("is Running with Synchronized=False: {why}"),
                ),
                None => return,
            },
            _ => return,
        };
        let (vm, disks) = (Consumer::Vm(vm.clone()), disks_in(&text));
        let is_kept_busy = |disk: &&str| world.gates.harm(&vm, disk, Harm::Busy).is_some();
        // virt-handler reports it when the launcher of a deleted VM ends in the middle of a command.
        let lost_a_launcher = !world.consumers.contains_key(&vm)
            && text.contains("sending command")
            && text.contains("code = Unavailable");
        if lost_a_launcher
            || text.contains(INJECTED)
            || (!disks.is_empty() && disks.iter().all(is_kept_busy))
        {
            return;
        }
        // Such an error is about the VM. It counts as about a volume if it names that one and no other.
        let volumes: BTreeSet<_> = disks
            .iter()
            .filter_map(|disk| world.volume_of_disk(&vm, disk))
            .collect();
        let is_removed = |disk: &&str| self.removed.contains(&(vm.clone(), disk.to_string()));
        let is_gone = |uid| {
            (world.all_pods.get(uid))
                .is_some_and(|it| it.role == Role::Attachment && it.life != Life::Live)
        };
        let text = match text.contains("failed to mount") && !disks.is_empty() {
            true if disks.iter().all(is_removed) => format!("{MOUNTS_THE_REMOVED} {text}"),
            true if text.split('/').any(is_gone) => format!("{MOUNTS_FROM_THE_GONE} {text}"),
            _ => text,
        };
        breaches.add(
            volumes.first().copied().filter(|_| volumes.len() == 1),
            format!("{vm} {text}"),
        );
    }
}

/// Each word that comes after "volume", or in a path after the launcher's hotplug directory.
fn disks_in(text: &str) -> Vec<&str> {
    let words: Vec<_> = text
        .split(|it: char| !it.is_alphanumeric() && it != '-')
        .filter(|it| !it.is_empty())
        .collect();
    words
        .windows(2)
        .filter(|pair| ["volume", HOTPLUG_VOLUME].contains(&pair[0]))
        .map(|pair| pair[1])
        .collect()
}

//! `no-sync-failed`. Events are rate-limited, so the condition is watched as well.

use super::{Breaches, Check};
use crate::history::{Event, World};
use crate::scenario::VmPhase;

#[derive(Default)]
pub(super) struct NoSyncFailed;

impl Check for NoSyncFailed {
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches) {
        let text = match event {
            Event::ApiEvent(event)
                if event.kind == "VirtualMachineInstance"
                    && ["SyncFailed", "HotplugFailed"].contains(&event.reason.as_str()) =>
            {
                format!(
                    "VM {} got the event {}: {}",
                    event.name, event.reason, event.message
                )
            }
            Event::Vm(vm) if vm.phase == VmPhase::Running => match &vm.unsynchronized {
                Some(why) => format!("VM {} is Running with Synchronized=False: {why}", vm.name),
                None => return,
            },
            _ => return,
        };
        breaches.add(only_volume_in(world, &text), text.clone());
    }
}

/// Such an error is about the VM. It counts as about a volume if it names that one and no other.
fn only_volume_in<'a>(world: &'a World, text: &str) -> Option<&'a str> {
    let words: Vec<_> = text
        .split(|it: char| !it.is_alphanumeric() && it != '-')
        .collect();
    let names = |volume: &&String| {
        words
            .windows(2)
            .any(|pair| pair == ["volume", volume.as_str()])
    };
    match world
        .header
        .volumes
        .keys()
        .filter(names)
        .collect::<Vec<_>>()[..]
    {
        [only] => Some(only),
        _ => None,
    }
}

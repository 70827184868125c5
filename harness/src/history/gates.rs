//! What the gates have done so far.

use super::event::{Event, Time};
use crate::scenario::{Consumer, Disk, Harm};

/// Each arming of a gate, oldest first.
#[derive(Default)]
pub struct Gates(Vec<Arming>);

struct Arming {
    name: String,
    hits: usize,
    damage: Option<(Consumer, Disk, Harm)>,
    armed: Time,
}

impl Gates {
    pub(super) fn apply(&mut self, now: Time, event: &Event) {
        let mut arm = |name: &String, damage| {
            self.0.push(Arming { name: name.clone(), hits: 0, damage, armed: now });
        };
        match event {
            Event::Armed(gate) => arm(&gate.name, None),
            Event::Damage { gate, vm, disk, harm } => arm(gate, Some((Consumer::Vm(vm.clone()), disk.clone(), *harm))),
            Event::Hit { gate, .. } => {
                if let Some(arming) = self.0.iter_mut().rfind(|it| it.name == *gate) {
                    arming.hits += 1;
                }
            }
            _ => {}
        }
    }

    /// Since it was last armed.
    pub fn hits(&self, name: &str) -> usize {
        self.0.iter().rfind(|it| it.name == name).map_or(0, |it| it.hits)
    }

    pub fn unfired(&self) -> Option<&str> {
        self.0.iter().find(|it| it.hits == 0).map(|it| it.name.as_str())
    }

    /// The disks that were ever harmed in this way, each with its VM and the time.
    pub fn harmed(&self, harm: Harm) -> impl Iterator<Item = (&Consumer, &Disk, Time)> {
        self.0.iter().filter_map(move |it| match &it.damage {
            Some((vm, disk, its_harm)) if *its_harm == harm => Some((vm, disk, it.armed)),
            _ => None,
        })
    }
}

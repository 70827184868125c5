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
    first_hit: Option<Time>,
}

impl Gates {
    pub(super) fn apply(&mut self, now: Time, event: &Event) {
        let mut arm = |name: &String, damage| {
            self.0.push(Arming {
                name: name.clone(),
                hits: 0,
                damage,
                first_hit: None,
            });
        };
        match event {
            Event::Armed(gate) => arm(&gate.name, None),
            Event::Damage {
                gate,
                vm,
                disk,
                harm,
            } => arm(gate, Some((Consumer::Vm(vm.clone()), disk.clone(), *harm))),
            Event::Hit { gate, .. } => {
                if let Some(arming) = self.0.iter_mut().rfind(|it| it.name == *gate) {
                    arming.hits += 1;
                    arming.first_hit.get_or_insert(now);
                }
            }
            _ => {}
        }
    }

    /// Since it was last armed.
    pub fn hits(&self, name: &str) -> usize {
        self.0
            .iter()
            .rfind(|it| it.name == name)
            .map_or(0, |it| it.hits)
    }

    pub fn unfired(&self) -> Option<&str> {
        self.0
            .iter()
            .find(|it| it.hits == 0)
            .map(|it| it.name.as_str())
    }

    /// When each such harm to this disk was complete, if it is yet.
    pub fn harms(
        &self,
        vm: &Consumer,
        disk: &str,
        harm: Harm,
    ) -> impl Iterator<Item = Option<Time>> {
        let is_it = move |(its_vm, its_disk, its_harm): &(Consumer, Disk, Harm)| {
            (its_vm, &*its_disk.name, *its_harm) == (vm, disk, harm)
        };
        self.0
            .iter()
            .filter(move |it| it.damage.as_ref().is_some_and(is_it))
            .map(|it| it.first_hit)
    }
}

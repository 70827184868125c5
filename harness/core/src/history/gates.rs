//! What the gates have done so far.

use std::collections::BTreeMap;

use super::event::{Event, Time};
use crate::scenario::{Consumer, DamageKind, Point};

/// A VM, the name of its disk, and what was done to that.
type Damage = (Consumer, String, DamageKind);

#[derive(Default)]
pub struct Gates {
    /// Each arming of a gate, oldest first.
    armings: Vec<Arming>,
    /// The place there of each gate's last.
    newest: BTreeMap<String, usize>,
    harms: BTreeMap<Damage, DamageState>,
    /// Those that are not released. A damage, a drain or a node's fault has no point.
    pub(super) in_force: BTreeMap<String, Option<Point>>,
}

struct Arming {
    name: String,
    hits: usize,
    damage: Option<Damage>,
}

#[derive(Default)]
pub struct DamageState {
    incomplete: usize,
    pub last_done: Option<Time>,
}

impl DamageState {
    pub fn is_under_way(&self) -> bool {
        self.incomplete > 0
    }
}

impl Gates {
    pub(super) fn apply(&mut self, now: Time, event: &Event) {
        match event {
            Event::Armed(gate) => self.arm(&gate.name, Some(gate.point.clone()), None),
            Event::Drain { gate, .. } | Event::NodeFault { gate, .. } => self.arm(gate, None, None),
            Event::Released { gate } => drop(self.in_force.remove(gate)),
            Event::Damage {
                gate,
                vm,
                disk,
                harm,
            } => {
                let damage = (Consumer::Vm(vm.clone()), disk.name.clone(), *harm);
                self.harms.entry(damage.clone()).or_default().incomplete += 1;
                self.arm(gate, None, Some(damage));
            }
            Event::Hit { gate, .. } => {
                if let Some(arming) = self.newest.get(gate).map(|it| &mut self.armings[*it]) {
                    arming.hits += 1;
                    if let Some(it) = arming.damage.take().and_then(|it| self.harms.get_mut(&it)) {
                        it.incomplete -= 1;
                        it.last_done = it.last_done.max(Some(now));
                    }
                }
            }
            _ => {}
        }
    }

    fn arm(&mut self, name: &str, point: Option<Point>, damage: Option<Damage>) {
        let (name, hits) = (name.to_owned(), 0);
        self.in_force.insert(name.clone(), point);
        self.newest.insert(name.clone(), self.armings.len());
        self.armings.push(Arming { name, hits, damage });
    }

    /// Since it was last armed.
    pub fn hits(&self, name: &str) -> usize {
        self.newest.get(name).map_or(0, |it| self.armings[*it].hits)
    }

    pub fn unfired(&self) -> Option<&str> {
        let unfired = self.armings.iter().find(|it| it.hits == 0);
        unfired.map(|it| it.name.as_str())
    }

    /// Nothing if no step has begun to do such harm to this disk.
    pub fn harm(&self, vm: &Consumer, disk: &str, harm: DamageKind) -> Option<&DamageState> {
        self.harms.get(&(vm.clone(), disk.to_owned(), harm))
    }
}

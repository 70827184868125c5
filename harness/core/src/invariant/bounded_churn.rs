//! `bounded-churn`.

use std::collections::BTreeSet;

use super::check::{Breaches, Check};
use crate::history::{Change, Detail, Event, Intent, Life, Pod, Role, World};
use crate::scenario::Consumer;

const PODS_PER_CAUSE: usize = 2;

#[derive(Default)]
pub(super) struct BoundedChurn {
    causes: usize,
    created: usize,
    at_rest: bool,
    exceeded: bool,
    /// The claims that have had a trigger pod.
    triggered: BTreeSet<String>,
}

impl Check for BoundedChurn {
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches) {
        match event {
            Event::Intent(
                Intent::Crash(_)
                | Intent::AddToTemplate { .. }
                | Intent::RemoveFromTemplate { .. }
                | Intent::Partition(_)
                | Intent::Rejoin(_)
                | Intent::PowerOn(_)
                | Intent::InService(_)
                | Intent::Lose(_),
            ) => {}
            Event::Intent(Intent::Start { consumer, .. }) => {
                self.causes += 1 + world.desired.template_of(consumer).count()
            }
            // While it moves, it has pods on two nodes.
            Event::Intent(Intent::Plug { vm, .. } | Intent::Unplug { vm, .. }) => {
                self.causes += 1 + usize::from(world.is_moving(&Consumer::Vm(vm.clone())))
            }
            Event::Migration(new) if new.is_evacuation && !self.at_rest => {
                self.causes += usize::from(world.migrations.iter().all(|it| it.uid != new.uid))
            }
            Event::Intent(_) => self.causes += 1,
            // A claim that goes is a change to every VM that has it.
            Event::Claim(claim) if claim.life != Life::Live && !self.at_rest => {
                let was_live = world.claims.get(&claim.name).map(|it| it.life) == Some(Life::Live);
                if was_live {
                    self.causes += world.desired.consumers.len();
                }
            }
            Event::Rest { busy } => self.at_rest = busy.is_none(),
            Event::Pod(pod)
                if ![Role::Plain, Role::Importer].contains(&pod.role)
                    && !world.all_pods.contains_key(&pod.uid) =>
            {
                self.created += usize::from(!self.is_a_first_trigger(pod));
                let most = self.causes * PODS_PER_CAUSE;
                if self.at_rest {
                    let (role, pod) = (pod.role, pod.name.clone());
                    breaches.add(None, Detail::PodAtRest { role, pod });
                } else if self.created > most && !std::mem::replace(&mut self.exceeded, true) {
                    let detail = Detail::TooManyPods {
                        created: self.created,
                        changes: self.causes,
                        most,
                    };
                    breaches.add(None, detail);
                }
            }
            _ => {}
        }
    }
}

impl BoundedChurn {
    /// Such a pod only binds a claim. The disk may then need two more: one of its own, so that it
    /// waits for no other disk, and one for all.
    fn is_a_first_trigger(&mut self, pod: &Change<Pod>) -> bool {
        let claim = pod.claims.first().filter(|_| pod.role == Role::Trigger);
        claim.is_some_and(|it| self.triggered.insert(it.clone()))
    }
}

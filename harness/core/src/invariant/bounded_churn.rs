//! `bounded-churn`.

use super::check::{Breaches, Check};
use crate::history::{Detail, Event, Intent, Life, Role, World};

const PODS_PER_CAUSE: usize = 2;

#[derive(Default)]
pub(super) struct BoundedChurn {
    causes: usize,
    created: usize,
    at_rest: bool,
    exceeded: bool,
}

impl Check for BoundedChurn {
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches) {
        match event {
            Event::Intent(Intent::Crash(_)) => {}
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
                if pod.role != Role::Plain && !world.all_pods.contains_key(&pod.uid) =>
            {
                self.created += 1;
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

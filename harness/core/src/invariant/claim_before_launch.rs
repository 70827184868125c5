//! `claim-before-launch`. Pods and claims come in separate streams, so it is judged at the end, by
//! version.

use std::collections::{BTreeMap, BTreeSet};

use super::check::{Breaches, Check, Moment};
use crate::history::{Change, Claim, ClaimPhase, Detail, Event, Life, Role, World};

#[derive(Default)]
pub(super) struct ClaimBeforeLaunch {
    waiting_classes: BTreeSet<String>,
    /// Every version of each claim as it came, with the highest up to there, which is in order.
    claims: BTreeMap<String, Vec<(u64, Change<Claim>)>>,
    /// The state volume of each VM, by its UID.
    states: BTreeMap<String, String>,
    /// Each launcher's VM and first version.
    launches: Vec<(String, u64, Moment)>,
}

impl Check for ClaimBeforeLaunch {
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches) {
        match event {
            Event::Class {
                name,
                waits_for_consumer: true,
            } => drop(self.waiting_classes.insert(name.clone())),
            Event::Claim(claim) => {
                let versions = self.claims.entry(claim.name.clone()).or_default();
                let highest = versions.last().map_or(0, |it| it.0).max(claim.version);
                versions.push((highest, claim.clone()));
            }
            Event::Created { consumer, uid } => {
                let wanted = world.desired.consumers.get(consumer);
                let state = wanted.and_then(|it| it.state.clone());
                self.states.extend(state.map(|state| (uid.clone(), state)));
            }
            Event::Pod(pod)
                if pod.role == Role::Launcher && !world.all_pods.contains_key(&pod.uid) =>
            {
                self.launches
                    .push((pod.owner.clone(), pod.version, breaches.now));
            }
            Event::End {} => {
                for (vm, version, moment) in &self.launches {
                    if let Some(volume) =
                        self.states.get(vm).filter(|_| breaches.saw_up_to(*version))
                        && let Some(detail) =
                            self.fault(volume, world.volumes.claim_of(volume), *version)
                    {
                        breaches.add_at(*moment, Some(volume), detail);
                    }
                }
            }
            _ => {}
        }
    }
}

impl ClaimBeforeLaunch {
    fn fault(&self, volume: &str, claim: &str, launched: u64) -> Option<Detail> {
        let volume = volume.to_owned();
        let versions = self.claims.get(claim).map_or(&[][..], Vec::as_slice);
        let before = &versions[..versions.partition_point(|it| it.0 < launched)];
        let then = before.last().map(|it| &it.1);
        match then.filter(|claim| claim.life != Life::Gone) {
            None => Some(Detail::ClaimMissing { volume }),
            Some(claim) => match claim.phase {
                ClaimPhase::Bound => None,
                ClaimPhase::Pending if self.waiting_classes.contains(&claim.class) => None,
                ClaimPhase::Pending => Some(Detail::ClaimPending { volume }),
                ClaimPhase::Lost => Some(Detail::ClaimLost { volume }),
            },
        }
    }
}

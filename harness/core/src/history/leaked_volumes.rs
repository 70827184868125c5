//! The volumes that a trial has made in the storage and not deleted.

use std::collections::{BTreeMap, BTreeSet};

use super::calls::{Answer, Call};
use super::ledger::Held;
use super::world::World;
use crate::scenario::{CsiMethod, GrpcCode};

/// By the driver's own answers.
#[derive(Default)]
pub struct CreatedVolumes {
    /// The handles of the volumes that exist.
    existing: BTreeSet<String>,
    /// The names under which a volume was made, and those under which one may have been.
    named: BTreeSet<String>,
    unsure: BTreeSet<String>,
    /// The handles of those that had a loop device as soon as they were made.
    born_with_a_loop: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LeakedVolume {
    /// Its handle, or else the name that it was to be made under.
    pub name: String,
    pub has_a_handle: bool,
    pub pvs: Vec<String>,
    /// By node, for each that the driver was ever asked to give it to.
    pub held: BTreeMap<String, Held>,
}

impl LeakedVolume {
    pub fn of_handle(handle: String) -> Self {
        Self {
            name: handle,
            has_a_handle: true,
            ..Default::default()
        }
    }
}

impl CreatedVolumes {
    pub(super) fn answer(&mut self, call: &Call, answer: &Answer) {
        use GrpcCode::Ok;
        match (call.method, answer.code, &answer.handle) {
            (CsiMethod::CreateVolume, Ok, Some(handle)) => {
                self.named.insert(call.volume.clone());
                self.existing.insert(handle.clone());
                (self.born_with_a_loop).extend(answer.has_a_loop.then(|| handle.clone()));
            }
            (CsiMethod::CreateVolume, code, _) if code == Ok || answer.is_uncertain() => {
                self.unsure.insert(call.volume.clone());
            }
            (CsiMethod::DeleteVolume, Ok, _) => drop(self.existing.remove(&call.volume)),
            _ => {}
        }
    }
}

impl World {
    fn sees_calls(&self) -> bool {
        let unchecked = &self.header.not_checked;
        !unchecked.contains_key(&crate::kind::Invariant::CsiContract)
    }

    /// Every PV that there ever was for it.
    pub(super) fn pvs_of(&self, handle: &str) -> impl Iterator<Item = &String> {
        let pvs = self.pvs_by_handle.get(handle).into_iter().flatten();
        pvs.filter(move |pv| self.handle_of_pv(pv) == handle)
    }

    /// Whether the volume exists, and its driver may keep a loop device for as long as it does.
    pub fn may_keep_a_loop(&self, handle: &str) -> bool {
        match self.sees_calls() {
            true => {
                self.created_volumes.born_with_a_loop.contains(handle)
                    && self.created_volumes.existing.contains(handle)
            }
            false => (self.pvs_of(handle)).any(|pv| self.pvs.contains_key(pv)),
        }
    }

    pub fn leaked_volumes(&self) -> Vec<LeakedVolume> {
        let CreatedVolumes {
            existing,
            named,
            unsure,
            ..
        } = &self.created_volumes;
        let of_pvs = self
            .pvs
            .values()
            .map(|pv| &pv.handle)
            .filter(|_| !self.sees_calls());
        let known = BTreeSet::from_iter(existing.iter().chain(of_pvs))
            .into_iter()
            .map(|handle| {
                let calls = self
                    .calls
                    .iter()
                    .filter(|it| it.volume == *handle && !it.node.is_empty());
                LeakedVolume {
                    pvs: self.pvs_of(handle).cloned().collect(),
                    held: calls
                        .map(|it| (it.node.clone(), self.held_for(it).clone()))
                        .collect(),
                    ..LeakedVolume::of_handle(handle.clone())
                }
            });
        let unanswered = self
            .in_flight
            .values()
            .filter(|it| it.method == CsiMethod::CreateVolume);
        let unsure = BTreeSet::from_iter(unsure.iter().chain(unanswered.map(|it| &it.volume)));
        let unsure = unsure.into_iter().filter(|name| !named.contains(*name));
        let unsure = unsure.map(|name| LeakedVolume {
            name: name.clone(),
            ..Default::default()
        });
        known.chain(unsure).collect()
    }
}

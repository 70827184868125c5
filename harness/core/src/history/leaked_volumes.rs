//! The volumes that a trial has made in the storage and not deleted.

use std::collections::{BTreeMap, BTreeSet};

use super::detail::{Detail, Finding};
use super::ledger::{Held, Ledger};
use super::world::World;
use crate::scenario::CsiMethod;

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

impl World {
    pub fn sees_calls(&self) -> bool {
        let unchecked = &self.header.not_checked;
        !unchecked.contains_key(&crate::kind::Invariant::CsiContract)
    }

    /// Whether the volume exists, and its driver may keep a loop device for as long as it does.
    pub fn may_keep_a_loop(&self, handle: &str) -> bool {
        match self.sees_calls() {
            true => {
                self.ledger.born_with_a_loop.contains(handle)
                    && self.ledger.existing.contains(handle)
            }
            false => (self.volumes.pvs_of(handle)).any(|pv| self.pvs.contains_key(pv)),
        }
    }

    /// The volumes that should be gone by now. `entries` are the backend's, each after the volume that it names.
    pub fn overdue_volumes(&self, entries: &[(String, String)]) -> Vec<Finding> {
        let handles = self.ledger.existing.iter();
        let undeleted =
            Vec::from_iter(handles.filter_map(|it| Some((self.volumes.of_handle(it)?, it))));
        let left = undeleted.iter().map(|(name, handle)| {
            let (volume, handle) = (name.to_string(), handle.to_string());
            (*name, Detail::VolumeLeft { volume, handle })
        });
        let kept = entries
            .iter()
            .filter(|(name, _)| undeleted.iter().all(|it| it.0 != name));
        let kept = kept.map(|(name, entry)| {
            let (volume, entry) = (name.clone(), entry.clone());
            (&**name, Detail::VolumeKept { volume, entry })
        });
        let overdue = left.chain(kept).filter(|it| self.is_due(it.0));
        Vec::from_iter(overdue.map(|(name, detail)| Finding::new(Some(name), detail)))
    }

    /// With its claim or its PV still there it is not, and `converges` says why.
    fn is_due(&self, volume: &str) -> bool {
        let (claim, handle) = (
            self.volumes.claim_of(volume),
            self.volumes.handle_of(volume),
        );
        (self.header.volumes.get(volume)).is_some_and(|it| !it.is_tampered_with)
            && !self.claims.contains_key(claim)
            && !(self.pvs.values()).any(|it| it.claim == claim || Some(&*it.handle) == handle)
    }

    pub fn leaked_volumes(&self) -> Vec<LeakedVolume> {
        let Ledger {
            existing,
            named,
            unsure,
            ..
        } = &self.ledger;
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
                    pvs: self.volumes.pvs_of(handle).cloned().collect(),
                    held: calls
                        .map(|it| (it.node.clone(), self.ledger.held_for(it).clone()))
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

//! Questions about the pods that are there. A faulty subject can leave one behind in every round, so
//! no answer looks at them all.

use std::collections::{BTreeMap, BTreeSet};

use super::objects::{Change, Life, Pod, Role};
use super::world::World;
use crate::scenario::PodPhase;

/// The UIDs of the pods in each group.
#[derive(Default)]
pub(super) struct Groups(BTreeMap<Group, BTreeSet<String>>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Of(String, Role),
    PendingOf(String),
    /// Not being deleted.
    Holding {
        owner: String,
        role: Role,
        claim: String,
        is_running: bool,
    },
    OnlyListing(String),
}

fn groups_of(pod: &Change<Pod>) -> impl Iterator<Item = Group> {
    let claims = pod.claims.iter().filter(|_| pod.life == Life::Live);
    let holding = claims.map(|claim| Group::Holding {
        owner: pod.owner.clone(),
        role: pod.role,
        claim: claim.clone(),
        is_running: pod.is_running(),
    });
    (holding.chain(pod.unmounted.iter().cloned().map(Group::OnlyListing)))
        .chain([Group::Of(pod.owner.clone(), pod.role)])
        .chain((pod.phase == PodPhase::Pending).then(|| Group::PendingOf(pod.owner.clone())))
}

impl Groups {
    pub fn replace(&mut self, old: Option<&Change<Pod>>, new: &Change<Pod>) {
        for group in old.into_iter().flat_map(groups_of) {
            self.0.entry(group).or_default().remove(&new.uid);
        }
        for group in groups_of(new).filter(|_| new.life != Life::Gone) {
            self.0.entry(group).or_default().insert(new.uid.clone());
        }
    }
}

impl World {
    fn pods_in(&self, group: Group) -> impl Iterator<Item = &Change<Pod>> {
        let uids = self.groups.0.get(&group).into_iter().flatten();
        uids.filter_map(|uid| self.pods.get(uid))
    }

    pub fn pods_of(&self, owner: &str, role: Role) -> impl Iterator<Item = &Change<Pod>> {
        self.pods_in(Group::Of(owner.to_owned(), role))
    }

    pub(super) fn pending_pods_of(&self, owner: &str) -> impl Iterator<Item = &Change<Pod>> {
        self.pods_in(Group::PendingOf(owner.to_owned()))
    }

    /// Those that have the claim and are not being deleted, the running ones first.
    pub fn holders(
        &self,
        owner: &str,
        role: Role,
        claim: &str,
    ) -> impl Iterator<Item = &Change<Pod>> {
        [true, false].into_iter().flat_map(move |is_running| {
            self.pods_in(Group::Holding {
                owner: owner.to_owned(),
                role,
                claim: claim.to_owned(),
                is_running,
            })
        })
    }

    pub fn running_holders(
        &self,
        owner: &str,
        role: Role,
        claim: &str,
    ) -> impl Iterator<Item = &Change<Pod>> {
        (self.holders(owner, role, claim)).take_while(|it| it.is_running())
    }

    /// A pod that is to hold this volume only lists it.
    pub fn is_left_unmounted(&self, volume: &str) -> bool {
        let claim = self.claim_of(volume).to_owned();
        self.pods_in(Group::OnlyListing(claim)).next().is_some()
    }
}

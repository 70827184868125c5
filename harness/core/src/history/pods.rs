//! Questions about the pods that are there. A faulty subject can leave one behind in every round, so
//! no answer looks at them all.

use std::collections::{BTreeMap, BTreeSet};

use super::objects::{Change, Life, Pod, Role};
use crate::scenario::PodPhase;

/// By UID.
#[derive(Default)]
pub struct Pods {
    live: BTreeMap<String, Change<Pod>>,
    groups: BTreeMap<Group, BTreeSet<String>>,
}

impl std::ops::Deref for Pods {
    type Target = BTreeMap<String, Change<Pod>>;

    fn deref(&self) -> &Self::Target {
        &self.live
    }
}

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

impl Pods {
    pub(super) fn see(&mut self, pod: &Change<Pod>) {
        for group in self.live.remove(&pod.uid).iter().flat_map(groups_of) {
            self.groups.entry(group).or_default().remove(&pod.uid);
        }
        if pod.life != Life::Gone {
            self.live.insert(pod.uid.clone(), pod.clone());
            for group in groups_of(pod) {
                self.groups
                    .entry(group)
                    .or_default()
                    .insert(pod.uid.clone());
            }
        }
    }

    fn pods_in(&self, group: Group) -> impl Iterator<Item = &Change<Pod>> {
        let uids = self.groups.get(&group).into_iter().flatten();
        uids.filter_map(|uid| self.live.get(uid))
    }

    pub fn of(&self, owner: &str, role: Role) -> impl Iterator<Item = &Change<Pod>> {
        self.pods_in(Group::Of(owner.to_owned(), role))
    }

    pub(super) fn pending_of(&self, owner: &str) -> impl Iterator<Item = &Change<Pod>> {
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

    /// A pod that is to hold this claim only lists it.
    pub fn only_list(&self, claim: &str) -> bool {
        self.pods_in(Group::OnlyListing(claim.to_owned()))
            .next()
            .is_some()
    }
}

//! Decides which attachment and trigger pods should exist.
//!
//! One attachment pod holds all of a VM's bound hotplug claims, so every change replaces it. While
//! no running pod holds a claim, Kubernetes is free to detach the disk under the guest.
//!
//! A pod starts only once it has every one of its volumes. So that no disk waits for another, a pod
//! that is overdue gets smaller ones beside it, until it starts after all.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use super::view::{Action, ClaimState, Pod, PodState, Role, View, Volumes};

/// A burst of additions waits for one of this many pods, instead of starting one each.
const MOST_STARTING: usize = 2;
/// A pod is overdue after this time, and some more for each volume that it brings to the node.
const PATIENCE: Duration = Duration::from_secs(2);
const PATIENCE_PER_VOLUME: Duration = Duration::from_secs(1);

pub(super) fn decide(view: &View) -> Vec<Action> {
    let pods = Pods::of(view);
    let mut new = BTreeSet::new();
    let starting = pods.useful().filter(|pod| pod.state == PodState::Starting);
    if pods.current.is_none() && starting.count() < MOST_STARTING {
        new.insert(pods.attachable.clone());
    }
    if pods.live().any(|pod| pods.is_overdue(pod)) {
        new.extend(pods.for_each_new_volume());
        new.extend(pods.for_what_stays());
    }
    let new = new.into_iter().filter(|it| !it.is_empty());
    let mut actions = Vec::from_iter(new.map(|it| Action::CreatePod(Role::Attachment, it)));
    let spent = (view.pods_of(Role::Attachment)).filter(|pod| !pods.is_needed(pod));
    actions.extend(spent.filter_map(Pod::delete));
    let wanted = view.vm.spec.hotplug_volumes();
    actions.extend(triggers(
        view,
        wanted
            .map(|it| (it.name.clone(), it.claim().to_owned()))
            .collect(),
    ));
    actions
}

/// A VM's attachment pods, compared with what it wants.
pub(super) struct Pods<'a> {
    view: &'a View,
    attachable: Volumes,
    /// The pod that holds exactly what can be attached.
    pub current: Option<&'a Pod>,
    /// The best comes first.
    ready: Vec<&'a Pod>,
}

impl<'a> Pods<'a> {
    pub fn of(view: &'a View) -> Self {
        let attachable: Volumes = (view.vm.spec.hotplug_volumes())
            .filter(|volume| view.claim_state(volume.claim()) == Some(ClaimState::Bound))
            .map(|volume| (volume.name.clone(), volume.claim().to_owned()))
            .collect();
        let current = (view.pods_of(Role::Attachment))
            .filter(|pod| pod.is_live() && pod.volumes == attachable)
            .min_by_key(|pod| !pod.is_ready());
        let mut ready = Vec::from_iter(view.pods_of(Role::Attachment).filter(|it| it.is_ready()));
        ready.sort_by_cached_key(|pod| {
            let removed = removed_in(view, pod).count();
            (Some(*pod) != current, removed, Reverse(pod.volumes.len()))
        });
        Self {
            view,
            attachable,
            current,
            ready,
        }
    }

    /// The pod that the mounter is to take this volume from.
    pub fn holder(&self, name: &str, claim: &str) -> Option<&'a Pod> {
        self.ready.iter().copied().find(|it| it.lists(name, claim))
    }

    fn live(&self) -> impl Iterator<Item = &'a Pod> {
        (self.view.pods_of(Role::Attachment)).filter(|pod| pod.is_live())
    }

    /// A pod with a volume that is no longer attachable may never start, and keeps that volume.
    fn useful(&self) -> impl Iterator<Item = &'a Pod> {
        let is_attachable = |(name, claim)| self.attachable.get(name) == Some(claim);
        (self.live()).filter(move |pod| pod.volumes.iter().all(is_attachable))
    }

    /// Those that no ready pod holds.
    fn new_among(&self, volumes: &Volumes) -> Volumes {
        let mut new = volumes.clone();
        new.retain(|name, claim| self.holder(name, claim).is_none());
        new
    }

    fn is_overdue(&self, pod: &Pod) -> bool {
        let new = self.new_among(&pod.volumes).len() as u32;
        pod.state == PodState::Starting && pod.age >= PATIENCE + PATIENCE_PER_VOLUME * new
    }

    /// A pod for each new volume, unless one waits for that volume and no other.
    fn for_each_new_volume(&self) -> impl Iterator<Item = Volumes> {
        let awaited = BTreeSet::from_iter(self.useful().map(|it| self.new_among(&it.volumes)));
        let new = self.new_among(&self.attachable).into_iter();
        (new.map(|it| Volumes::from([it]))).filter(move |it| !awaited.contains(it))
    }

    /// A pod that takes the other volumes over from those that keep a removed one.
    fn for_what_stays(&self) -> Option<Volumes> {
        let mut staying = self.attachable.clone();
        staying.retain(|name, claim| {
            let holder = self.holder(name, claim);
            holder.is_some_and(|it| removed_in(self.view, it).next().is_some())
        });
        let takes_over = |pod: &Pod| {
            self.new_among(&pod.volumes).is_empty()
                && staying.iter().all(|(name, claim)| pod.lists(name, claim))
        };
        (!self.useful().any(takes_over)).then_some(staying)
    }

    fn is_needed(&self, pod: &Pod) -> bool {
        let view = self.view;
        let needs = |(name, claim): (&String, &String)| {
            let entries = &view.vm.status.volume_status;
            let entry = (entries.iter()).find(|it| it.name == *name && it.claim() == claim);
            let phase = entry.map(|entry| entry.phase).unwrap_or_default();
            // A pod that waits for a bad claim never starts, and would keep its other claims for ever.
            let can_serve = pod.is_ready() || view.claim_state(claim) == Some(ClaimState::Bound);
            match view.vm.spec.wants(name, claim) {
                true => (can_serve || phase.is_mounted()) && !self.is_outdone(pod, name, claim),
                false => phase.is_with_mounter(),
            }
        };
        Some(pod) == self.current || (pod.is_live() && pod.volumes.iter().any(needs))
    }

    /// Another pod does as much for this volume, and keeps no more removed volumes on the node.
    fn is_outdone(&self, pod: &Pod, name: &str, claim: &str) -> bool {
        let keeps_no_more =
            |other: &Pod| removed_in(self.view, other).all(|(name, claim)| pod.lists(name, claim));
        let mut better = self.ready.iter().take_while(|it| **it != pod);
        let is_stuck = self.is_overdue(pod) && removed_in(self.view, pod).next().is_some();
        better.any(|it| it.lists(name, claim) && keeps_no_more(it))
            || (is_stuck && self.useful().any(|it| it.lists(name, claim)))
    }
}

fn removed_in<'a>(view: &'a View, pod: &'a Pod) -> impl Iterator<Item = (&'a String, &'a String)> {
    (pod.volumes.iter()).filter(|(name, claim)| !view.vm.spec.wants(name, claim))
}

/// One trigger pod a claim, so that a claim that never binds holds up no other.
pub(super) fn triggers(view: &View, wanted: Volumes) -> Vec<Action> {
    let mut untriggered = wanted.clone();
    untriggered.retain(|_, claim| view.claim_state(claim) == Some(ClaimState::AwaitsConsumer));
    let mut actions = Vec::new();
    for pod in view.pods_of(Role::Trigger) {
        // Between these two states the claim names its volume but is not yet Bound.
        let binding = |claim| view.claim_state(claim) == Some(ClaimState::AwaitsBinding);
        let useful = pod.is_live()
            && pod.volumes.iter().any(|(name, claim)| {
                wanted.get(name) == Some(claim)
                    && (untriggered.remove(name).is_some() || binding(claim))
            });
        if !useful {
            actions.extend(pod.delete());
        }
    }
    let create = |volume| Action::CreatePod(Role::Trigger, Volumes::from([volume]));
    actions.extend(untriggered.into_iter().map(create));
    actions
}

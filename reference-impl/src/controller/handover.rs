//! Decides which attachment and trigger pods should exist.
//!
//! One attachment pod holds all of a VM's bound hotplug claims, so every change replaces it. While
//! no running pod holds a claim, Kubernetes is free to detach the disk under the guest.

use super::view::{Action, ClaimState, Pod, PodState, Role, View, Volumes};

/// A burst of additions waits for one of this many pods, instead of starting one each.
const MOST_STARTING: usize = 2;

pub(super) fn decide(view: &View) -> Vec<Action> {
    let attachable = wanted_with(view, ClaimState::Bound);
    let current = current_pod(view);
    let mut actions = Vec::new();
    if current.is_none() && !attachable.is_empty() && starting(view, &attachable) < MOST_STARTING {
        actions.push(Action::CreatePod(Role::Attachment, attachable));
    }
    let old = (view.pods_of(Role::Attachment)).filter(|pod| Some(*pod) != current);
    let spent = old.filter(|pod| !is_needed(view, pod, current));
    actions.extend(spent.filter_map(Pod::delete));
    actions.extend(triggers(view));
    actions
}

/// The pod that holds exactly what can be attached.
pub(super) fn current_pod(view: &View) -> Option<&Pod> {
    let attachable = wanted_with(view, ClaimState::Bound);
    (view.pods_of(Role::Attachment))
        .filter(|pod| pod.is_live() && pod.volumes == attachable)
        .min_by_key(|pod| !pod.is_ready())
}

fn wanted_with(view: &View, state: ClaimState) -> Volumes {
    (view.vm.spec.hotplug_volumes())
        .filter(|volume| view.claim_state(volume.claim()) == Some(state))
        .map(|volume| (volume.name.clone(), volume.claim().to_owned()))
        .collect()
}

/// A pod with a volume that is no longer attachable does not count: it may never start.
fn starting(view: &View, attachable: &Volumes) -> usize {
    (view.pods_of(Role::Attachment))
        .filter(|pod| pod.is_live() && pod.state == PodState::Starting)
        .filter(|pod| (pod.volumes.iter()).all(|(name, claim)| attachable.get(name) == Some(claim)))
        .count()
}

fn is_needed(view: &View, old: &Pod, current: Option<&Pod>) -> bool {
    let needs = |name: &str, claim: &str| {
        let entries = &view.vm.status.volume_status;
        let entry = (entries.iter()).find(|it| it.name == name && it.claim() == claim);
        let taken_over = current.is_some_and(|pod| pod.is_ready() && pod.lists(name, claim));
        let phase = entry.map(|entry| entry.phase).unwrap_or_default();
        // A pod that waits for a bad claim never starts, and would keep its other claims for ever.
        let can_serve = old.is_ready() || view.claim_state(claim) == Some(ClaimState::Bound);
        let has_use = match view.vm.spec.wants(name, claim) {
            true => can_serve || phase.is_mounted(),
            false => phase.is_with_mounter(),
        };
        has_use && !taken_over
    };
    old.is_live() && old.volumes.iter().any(|(name, claim)| needs(name, claim))
}

/// One trigger pod a claim, so that a claim that never binds holds up no other.
fn triggers(view: &View) -> Vec<Action> {
    let mut untriggered = wanted_with(view, ClaimState::AwaitsConsumer);
    let mut actions = Vec::new();
    for pod in view.pods_of(Role::Trigger) {
        // Between these two states the claim names its volume but is not yet Bound.
        let binding = |claim| view.claim_state(claim) == Some(ClaimState::AwaitsBinding);
        let useful = pod.is_live()
            && pod.volumes.iter().any(|(name, claim)| {
                view.vm.spec.wants(name, claim)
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

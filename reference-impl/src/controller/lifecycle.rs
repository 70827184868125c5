//! Decides a VM's phase, its launcher pod and its finalizer.

use kube::ResourceExt;

use super::handover::{self, Pods};
use super::view::{Action, ClaimState, Decision, Pod, PodState, Role, View, Volumes, why_waiting};
use super::{migration, volume_status};
use crate::api::VmPhase;
use plugfest_contract::layout::FINALIZER;

pub(super) fn decide(view: &View) -> Decision {
    let mut decision = Decision {
        status: view.vm.status.clone(),
        actions: Vec::new(),
    };
    let has_finalizer = view.vm.finalizers().iter().any(|it| it == FINALIZER);
    if view.vm.has_ended() {
        wind_down(view, has_finalizer, &mut decision);
    } else if !has_finalizer {
        decision.actions.push(Action::AddFinalizer);
    } else if let Some(launcher) = view.launcher() {
        follow_launcher(view, launcher, &mut decision);
    } else if view.vm.status.phase == VmPhase::Pending {
        launch(view, &mut decision);
    } else {
        decision.status.phase = VmPhase::Failed;
    }
    migration::decide(view, &mut decision);
    decision
}

fn launch(view: &View, decision: &mut Decision) {
    let state_claim = view.vm.state_claim();
    let state_obstacle = state_claim.and_then(|claim| {
        let state = view.claim_state(&claim);
        let reason = match state {
            // Waiting for Bound would deadlock: the launcher is the first consumer.
            Some(ClaimState::Bound | ClaimState::AwaitsConsumer) => return None,
            Some(ClaimState::Lost | ClaimState::NoClass) => "FailedBackendStorageProbe",
            Some(_) => "BackendStorageNotReady",
            None => {
                decision.actions.push(Action::CreateStateClaim);
                "BackendStorageNotReady"
            }
        };
        Some((reason, why_waiting(&claim, state)))
    });
    let volumes = Volumes::from_iter(view.vm.fixed_volumes());
    let mut importing = volumes.clone();
    importing.retain(|_, claim| view.claims.get(claim).is_some_and(|it| it.lacks_data));
    let missing = volumes.values().find(|it| !view.claims.contains_key(*it));
    let waits = |reason, claim: &String| (reason, why_waiting(claim, view.claim_state(claim)));
    let obstacle = state_obstacle
        .or(missing.map(|it| waits("FailedPvcNotFound", it)))
        .or(importing
            .values()
            .next()
            .map(|it| waits("DataVolumeNotReady", it)));
    decision.actions.extend(handover::triggers(view, importing));
    if obstacle.is_none() {
        decision
            .actions
            .push(Action::CreatePod(Role::Launcher, volumes));
    }
    decision.status.set_sync_failure(obstacle);
}

fn follow_launcher(view: &View, launcher: &Pod, decision: &mut Decision) {
    let status = &mut decision.status;
    match status.phase {
        VmPhase::Pending | VmPhase::Scheduling if launcher.is_ready() => {
            status.phase = VmPhase::Scheduled;
            status.node_name = launcher.node.clone();
            status.active_pods = [(launcher.uid.clone(), launcher.node.clone())].into();
        }
        VmPhase::Pending | VmPhase::Scheduling => status.phase = VmPhase::Scheduling,
        _ => {
            let own = view.beside(launcher);
            status.volume_status = volume_status::decide(view, &Pods::of(&own));
            decision.actions = handover::decide(&own);
            if status.migration().is_none() {
                status.active_pods.retain(|uid, _| *uid == launcher.uid);
            }
        }
    }
    // A migration leaves a launcher behind. And a create that was under way when the controller died
    // can land after its successor's. Their attachment pods outlast them, as in `wind_down`.
    let is_spare = |pod: &&Pod| match pod.role {
        Role::Launcher => pod.uid != launcher.uid && !migration::needs(view, pod),
        _ => (view.pods_of(Role::Launcher)).all(|it| it.uid != pod.launcher),
    };
    let spare = view.pods.iter().filter(is_spare);
    decision.actions.extend(spare.filter_map(Pod::delete));
}

/// Attachment pods outlast the launcher's API object, which kubelet keeps until the disks are
/// unmounted. If the VM goes first, the garbage collector deletes them with that object.
fn wind_down(view: &View, has_finalizer: bool, decision: &mut Decision) {
    let has_launcher = view.pods_of(Role::Launcher).next().is_some();
    let to_delete = (view.pods.iter()).filter(|pod| pod.role == Role::Launcher || !has_launcher);
    decision.actions.extend(to_delete.filter_map(Pod::delete));
    if view.pods.is_empty() {
        decision.status.volume_status.clear();
        decision.status.active_pods.clear();
    }
    let guest_has_stopped = (view.pods_of(Role::Launcher))
        .all(|launcher| launcher.terminating && launcher.state == PodState::Finished);
    if has_finalizer && guest_has_stopped && view.vm.metadata.deletion_timestamp.is_some() {
        decision.actions.push(Action::RemoveFinalizer);
    }
}

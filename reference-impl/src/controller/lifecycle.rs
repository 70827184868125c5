//! Decides a VM's phase, its launcher pod and its finalizer.

use kube::ResourceExt;

use super::view::{Action, ClaimState, Decision, Pod, PodState, Role, View, why_waiting};
use super::{handover, volume_status};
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
    decision
}

fn launch(view: &View, decision: &mut Decision) {
    let state_claim = view.vm.state_claim();
    let state_obstacle = state_claim.and_then(|claim| {
        let state = view.claim_state(&claim);
        let reason = match state {
            // Waiting for Bound would deadlock: the launcher is the first consumer.
            Some(ClaimState::Bound | ClaimState::AwaitsConsumer) => return None,
            Some(ClaimState::AwaitsBinding | ClaimState::Terminating) => "BackendStorageNotReady",
            Some(ClaimState::Lost | ClaimState::NoClass) => "FailedBackendStorageProbe",
            None => {
                decision.actions.push(Action::CreateStateClaim);
                "BackendStorageNotReady"
            }
        };
        Some((reason, why_waiting(&claim, state)))
    });
    let volumes = view.vm.fixed_volumes();
    let obstacle = state_obstacle.or_else(|| {
        let (_, missing) = (volumes.iter()).find(|(_, claim)| !view.claims.contains_key(claim))?;
        Some(("FailedPvcNotFound", why_waiting(missing, None)))
    });
    if obstacle.is_none() {
        let launcher = Action::CreatePod(Role::Launcher, volumes.into_iter().collect());
        decision.actions.push(launcher);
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
            status.volume_status = volume_status::decide(view);
            decision.actions = handover::decide(view);
        }
    }
    // A create that was under way when the controller died can land after its successor's.
    let duplicates = (view.pods_of(Role::Launcher)).filter(|pod| pod.uid != launcher.uid);
    decision.actions.extend(duplicates.filter_map(Pod::delete));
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

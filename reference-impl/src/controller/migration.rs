//! Decides the controller's half of a live migration: the target's pods, the handoff, and the phase.
//!
//! From the handoff on, the outcome is decided in the instance's `migrationState` alone. Every
//! write of that is conditional, so the target's takeover and a failure cannot both happen.

use std::time::Duration;

use super::view::{Action, ClaimState, Decision, Migration, Pod, Role, View, Volumes};
use crate::api::MigrationPhase::{self, *};
use crate::api::{EvictionStrategy, MigrationState, VmPhase};
use crate::requests::may_migrate;

/// For the target's pods to start, unless the migration says otherwise.
const TIMEOUT: Duration = Duration::from_secs(300);
const BETWEEN_EVACUATIONS: Duration = Duration::from_secs(10);

pub(super) fn decide(view: &View, decision: &mut Decision) {
    if let Some(why) = view.vm.status.migration().and_then(|it| failure(view, it)) {
        (decision.status.migration_state.iter_mut()).for_each(|it| it.fail(view.now, why));
    }
    for migration in &view.migrations {
        let name = migration.name.clone();
        if migration.has_ended() {
            (decision.actions).extend(
                migration
                    .has_finalizer
                    .then_some(Action::ReleaseMigration(name)),
            );
            continue;
        }
        let phase = match state_of(view, migration) {
            Some(state) => follow(migration, state, decision),
            None => prepare(view, migration, decision),
        };
        if migration.phase != Some(phase) {
            decision.actions.push(Action::SetPhase(name, phase));
        }
    }
    decision
        .actions
        .extend(is_to_evacuate(view).then_some(Action::Evacuate));
}

/// Whether this launcher is the target of a migration that may still succeed.
pub(super) fn needs(view: &View, launcher: &Pod) -> bool {
    let is_its = |it: &Migration| {
        !it.has_ended() && view.target_of(&it.uid) == Some(launcher) && state_of(view, it).is_none()
    };
    view.migrations.iter().any(is_its)
        || (view.vm.status.migration()).is_some_and(|it| it.target_pod == launcher.name)
}

fn state_of<'a>(view: &'a View, migration: &Migration) -> Option<&'a MigrationState> {
    (view.vm.status.migration_state.as_ref()).filter(|it| it.migration_uid == migration.uid)
}

/// Of one that is handed off.
fn failure(view: &View, state: &MigrationState) -> Option<&'static str> {
    let is_ready =
        |is_it: &dyn Fn(&Pod) -> bool| view.pods.iter().any(|it| is_it(it) && it.is_ready());
    let holder = &state.target_attachment_pod_uid;
    if view.vm.has_ended() {
        Some("the VM has ended")
    } else if view
        .migrations
        .iter()
        .all(|it| it.uid != state.migration_uid)
    {
        Some("the migration's object is gone")
    } else if !is_ready(&|it| it.name == state.target_pod) {
        Some("the target's launcher is down")
    } else {
        (!holder.is_empty() && !is_ready(&|it| it.uid == *holder))
            .then_some("the target's attachment pod is down")
    }
}

/// It skips no phase on the way to success, so that a watch shows each.
fn follow(
    migration: &Migration,
    state: &MigrationState,
    decision: &mut Decision,
) -> MigrationPhase {
    if migration.is_deleted && !state.completed {
        (decision.status.migration_state.iter_mut()).for_each(|it| it.abort_requested = true);
    }
    match migration.phase {
        _ if state.failed => Failed,
        Some(Running) if state.completed => Succeeded,
        Some(TargetReady) if state.start_timestamp.is_some() => Running,
        Some(PreparingTarget) if !state.target_node_address.is_empty() => TargetReady,
        phase => phase.unwrap_or(Pending).max(PreparingTarget),
    }
}

/// Up to the handoff.
fn prepare(view: &View, migration: &Migration, decision: &mut Decision) -> MigrationPhase {
    let (disks, target) = (disks_of(view), view.target_of(&migration.uid));
    let fixed = Volumes::from_iter(view.vm.fixed_volumes());
    let can_follow = |claim: &String| {
        (view.claims.get(claim)).is_some_and(|it| it.is_shared && it.state == ClaimState::Bound)
    };
    let is_hopeless = migration.is_deleted
        || view.vm.has_ended()
        || !disks.values().chain(fixed.values()).all(can_follow)
        || migration.age > migration.timeout.unwrap_or(TIMEOUT)
        || target.map_or(migration.phase > Some(Pending), |it| !it.is_live());
    let create = |role, volumes| Action::CreateTargetPod(migration.uid.clone(), role, volumes);
    let (phase, source, target) = match (migration.phase, view.launcher(), target) {
        _ if is_hopeless => return Failed,
        (Some(phase), Some(source), Some(target)) => (phase, source, target),
        (Some(_), Some(_), None) if is_next(view, migration) => {
            decision.actions.push(create(Role::Launcher, fixed));
            return Pending;
        }
        (phase, ..) => return phase.unwrap_or(Pending),
    };
    let pods = || (view.pods_of(Role::Attachment)).filter(|it| it.launcher == target.uid);
    let has_all = |pod: &&Pod| disks.iter().all(|(name, claim)| pod.lists(name, claim));
    let ready = pods().filter(has_all).find(|it| it.is_ready());
    let holder = ready.or(pods().find(|it| it.is_live() && it.volumes == disks));
    let holder = holder.filter(|_| !disks.is_empty());
    // Nothing is mounted from these yet.
    let spare = pods().filter(|it| Some(*it) != holder);
    decision.actions.extend(spare.filter_map(Pod::delete));
    let lacks_a_pod = holder.is_none() && !disks.is_empty();
    if lacks_a_pod && !target.node.is_empty() {
        decision.actions.push(create(Role::Attachment, disks));
    }
    let is_ready = target.is_ready() && !lacks_a_pod && holder.is_none_or(Pod::is_ready);
    match phase {
        Pending if !lacks_a_pod => return Scheduling,
        Scheduling if is_ready => return Scheduled,
        Scheduled if is_ready => {
            let status = &mut decision.status;
            (status.active_pods).insert(target.uid.clone(), target.node.clone());
            status.migration_state = Some(MigrationState {
                migration_uid: migration.uid.clone(),
                source_node: source.node.clone(),
                source_pod: source.name.clone(),
                target_node: target.node.clone(),
                target_pod: target.name.clone(),
                target_attachment_pod_uid: holder.map(|it| it.uid.clone()).unwrap_or_default(),
                ..Default::default()
            });
        }
        _ => {}
    }
    phase
}

/// What the target needs. The source takes up no new disk after the handoff, so this can then only
/// shrink. A removed disk counts while it is mounted, since it can be wanted again.
fn disks_of(view: &View) -> Volumes {
    let is_needed = |name: &str, claim: &str| {
        view.vm.spec.wants(name, claim) || view.claims.get(claim).is_some_and(|it| it.is_shared)
    };
    (view.vm.status.mounted())
        .filter(|it| is_needed(&it.name, it.claim()))
        .map(|it| (it.name.clone(), it.claim().to_owned()))
        .collect()
}

/// With one launcher at a time beside the VM's own, a node's mounter never has two.
fn is_next(view: &View, migration: &Migration) -> bool {
    view.migrations.iter().find(|it| !it.has_ended()) == Some(migration)
        && view.vm.status.phase == VmPhase::Running
        && view.vm.status.migration().is_none()
        && view.pods_of(Role::Launcher).count() == 1
}

fn is_to_evacuate(view: &View) -> bool {
    use EvictionStrategy::{LiveMigrate, LiveMigrateIfPossible};
    let is_in_the_way = |it: &Migration| {
        let has_just_failed = it.phase == Some(Failed) && it.age < BETWEEN_EVACUATIONS;
        !it.has_ended() || (it.is_evacuation && has_just_failed)
    };
    let vm = &view.vm;
    vm.status.evacuation_node_name == vm.status.node_name
        && [LiveMigrate, LiveMigrateIfPossible].contains(&vm.spec.eviction_strategy)
        && may_migrate(vm).is_ok()
        && !view.migrations.iter().any(is_in_the_way)
}

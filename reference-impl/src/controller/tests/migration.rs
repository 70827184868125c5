use rstest::rstest;

use super::*;
use crate::api::MigrationPhase::{self, *};
use crate::api::VolumePhase::{AttachedToNode, Ready};
use crate::api::{EvictionStrategy, MigrationState};
use crate::controller::view::Migration;

fn on_the_target(mut pod: Pod) -> Pod {
    (pod.node, pod.launcher, pod.migration) = ("there".into(), "target-uid".into(), "m-uid".into());
    pod
}

fn target(state: PodState) -> Pod {
    on_the_target(pod(Role::Launcher, "target", state, ""))
}

/// `a` is Ready, and the target has these pods.
fn moving(phase: MigrationPhase, pods: Vec<Pod>) -> View {
    let mut view = running("a").reporting("a", Ready).with([ready("old", "a")]);
    view.migrations.push(Migration {
        name: "m".into(),
        uid: "m-uid".into(),
        phase: Some(phase),
        has_finalizer: true,
        ..Default::default()
    });
    view.with(pods.into_iter().map(on_the_target))
}

fn prepared(phase: MigrationPhase) -> View {
    moving(phase, vec![target(PodState::Ready), ready("new", "a")])
}

fn handed_off(phase: MigrationPhase, change: impl FnOnce(&mut MigrationState)) -> View {
    let mut view = prepared(phase);
    view.vm.status = decide(&prepared(Scheduled)).status;
    change(view.vm.status.migration_state.as_mut().unwrap());
    view
}

fn for_the_target(role: Role, holds: &str) -> Action {
    Action::CreateTargetPod("m-uid".into(), role, volumes(holds))
}

fn enter(phase: MigrationPhase) -> Action {
    Action::SetPhase("m".into(), phase)
}

#[rstest]
#[case(moving(Pending, vec![]), vec![for_the_target(Role::Launcher, "")])]
#[case(moving(Pending, vec![target(PodState::Starting)]), vec![for_the_target(Role::Attachment, "a")])]
#[case(moving(Pending, vec![target(PodState::Ready), starting("new", "a")]), vec![enter(Scheduling)])]
#[case(moving(Scheduling, vec![target(PodState::Ready), starting("new", "a")]), vec![])]
#[case::pod_deleted(moving(Scheduled, vec![target(PodState::Ready)]), vec![for_the_target(Role::Attachment, "a")])]
#[case(prepared(Scheduling), vec![enter(Scheduled)])]
#[case(handed_off(Scheduled, |_| ()), vec![enter(PreparingTarget)])]
#[case(handed_off(PreparingTarget, |_| ()), vec![])]
#[case(handed_off(PreparingTarget, |it| it.target_node_address.push('x')), vec![enter(TargetReady)])]
fn a_migration_goes_on_as_its_target_gets_ready(#[case] view: View, #[case] actions: Vec<Action>) {
    assert_eq!(decide(&view).actions, actions);
}

#[rstest]
#[case::in_the_guest(Ready, false)]
#[case::on_its_way(AttachedToNode, true)]
fn the_handoff_waits_for_the_disks_that_the_guest_has_and_no_other(
    #[case] phase: VolumePhase,
    #[case] is_handed_off: bool,
) {
    let both = running("a b");
    let mut view = prepared(Scheduled).reporting("b", phase);
    (view.vm.spec, view.claims) = (both.vm.spec, both.claims);
    let decision = decide(&view);
    assert_eq!(decision.status.migration().is_some(), is_handed_off);
    let replaces = decision
        .actions
        .contains(&for_the_target(Role::Attachment, "a b"));
    assert_eq!(replaces, !is_handed_off);
}

#[rstest]
#[case::aborted(|it: &mut View| it.migrations[0].is_deleted = true)]
#[case::late(|it: &mut View| it.migrations[0].age = Duration::from_secs(301))]
#[case::unshared(|it: &mut View| it.claims.values_mut().for_each(|it| it.is_shared = false))]
#[case::dead_target(|it: &mut View| it.pods[2].state = PodState::Finished)]
fn a_migration_that_cannot_succeed_fails_before_its_handoff(#[case] spoil: fn(&mut View)) {
    let mut view = prepared(Scheduled);
    spoil(&mut view);
    let decision = decide(&view);
    assert_eq!(
        (decision.actions, decision.status.migration_state),
        (vec![enter(Failed)], None)
    );
}

#[test]
fn after_the_handoff_an_abort_is_only_asked_for() {
    let mut view = handed_off(Running, |_| ());
    view.migrations[0].is_deleted = true;
    let decision = decide(&view);
    assert!(decision.status.migration().unwrap().abort_requested);
    assert_eq!(decision.actions, []);
}

#[rstest]
fn a_target_that_has_lost_a_pod_fails_the_migration(#[values("target", "new")] lost: &str) {
    let mut view = handed_off(Running, |_| ());
    view.pods.retain(|it| it.name != lost);
    assert!(decide(&view).status.migration_state.unwrap().failed);
}

#[rstest]
#[case::success(false, "launcher", "old")]
#[case::failure(true, "target", "new")]
fn the_launcher_that_is_left_goes_before_its_attachment_pod(
    #[case] failed: bool,
    #[case] launcher: &str,
    #[case] holder: &str,
) {
    let phase = if failed { Failed } else { Succeeded };
    let mut view = handed_off(phase, |it| (it.completed, it.failed) = (true, failed));
    view.vm.status.node_name = if failed { "node" } else { "there" }.to_owned();
    let release = Action::ReleaseMigration("m".into());
    assert_eq!(decide(&view).actions, [delete(launcher), release.clone()]);
    view.pods.retain(|it| it.name != launcher);
    assert_eq!(decide(&view).actions, [delete(holder), release]);
}

#[rstest]
#[case(EvictionStrategy::LiveMigrate, "node", vec![Action::Evacuate])]
#[case(EvictionStrategy::LiveMigrate, "", vec![])]
#[case(EvictionStrategy::External, "node", vec![])]
fn a_marked_vm_is_migrated_if_its_strategy_says_so(
    #[case] strategy: EvictionStrategy,
    #[case] mark: &str,
    #[case] actions: Vec<Action>,
) {
    let mut view = running("");
    (
        view.vm.spec.eviction_strategy,
        view.vm.status.evacuation_node_name,
    ) = (strategy, mark.into());
    assert_eq!(decide(&view).actions, actions);
}

use rstest::rstest;

use super::*;
use crate::api::VolumePhase::{AttachedToNode, Detaching, MountedToPod, Ready, UnMountedFromPod};

#[rstest]
#[case::no_successor(vec![], vec![create("a b")])]
#[case::starting(vec![starting("new", "a b")], vec![])]
#[case::finished(vec![finished("new", "a b")], vec![create("a b"), delete("new")])]
#[case::terminating(vec![terminating(ready("new", "a b"))], vec![create("a b")])]
#[case::ready(vec![ready("new", "a b")], vec![delete("old")])]
fn an_old_pod_goes_only_once_its_successor_runs(
    #[case] successor: Vec<Pod>,
    #[case] actions: Vec<Action>,
) {
    let view = running("a b").reporting("a", Ready);
    let view = view.with([ready("old", "a")]).with(successor);
    assert_eq!(decide(&view).actions, actions);
}

#[rstest]
#[case(AttachedToNode, vec![])]
#[case(MountedToPod, vec![])]
#[case(Ready, vec![])]
#[case(UnMountedFromPod, vec![delete("old")])]
#[case(Detaching, vec![delete("old")])]
fn a_removed_volume_keeps_its_pod_until_it_is_unmounted(
    #[case] phase: VolumePhase,
    #[case] actions: Vec<Action>,
) {
    let alone = running("").with([ready("old", "a")]);
    let succeeded = running("b").with([ready("old", "a b"), ready("new", "b")]);
    let replaced = running("a=other").with([ready("old", "a"), ready("new", "a=other")]);
    for view in [alone, succeeded, replaced] {
        assert_eq!(decide(&view.reporting("a", phase)).actions, actions);
    }
}

#[rstest]
#[case::second(vec![starting("1", "a")], vec![create("a b c")])]
#[case::third(vec![starting("1", "a"), starting("2", "a b")], vec![])]
#[case::may_never_start(vec![starting("1", "a"), starting("2", "a x")], vec![create("a b c")])]
fn a_burst_of_additions_starts_at_most_two_pods(
    #[case] pods: Vec<Pod>,
    #[case] actions: Vec<Action>,
) {
    assert_eq!(decide(&running("a b c").with(pods)).actions, actions);
}

#[rstest]
#[case::in_time(vec![starting("new", "a b c")], vec![])]
#[case::overdue(vec![overdue("new", "a b c")], vec![create("b"), create("c")])]
#[case::one_has_its_own(vec![overdue("b", "a b"), starting("new", "a b c")], vec![create("c")])]
#[case::one_has_arrived(vec![overdue("new", "a b c"), ready("b", "b")], vec![])]
#[case::all_have(vec![ready("new", "a b c"), ready("b", "b")], vec![delete("old"), delete("b")])]
fn no_new_disk_waits_long_for_another(#[case] pods: Vec<Pod>, #[case] actions: Vec<Action>) {
    let view = running("a b c").reporting("a", Ready);
    let view = view.with([ready("old", "a")]).with(pods);
    assert_eq!(decide(&view).actions, actions);
}

#[rstest]
#[case::in_time(vec![starting("new", "a b")], vec![])]
#[case::overdue(vec![overdue("new", "a b")], vec![create("a")])]
#[case::taking_over(vec![overdue("new", "a b"), starting("rest", "a")], vec![])]
#[case::taken_over(vec![overdue("new", "a b"), ready("rest", "a")], vec![delete("old")])]
fn a_removed_disk_leaves_without_waiting_long_for_a_new_one(
    #[case] pods: Vec<Pod>,
    #[case] actions: Vec<Action>,
) {
    let view = running("a b").reporting("a", Ready);
    let view = view.reporting("x", Detaching).with([ready("old", "a x")]);
    assert_eq!(decide(&view.with(pods)).actions, actions);
}

#[rstest]
#[case::in_time(starting("old", "b x"), vec![])]
#[case::overdue(overdue("old", "b x"), vec![delete("old")])]
fn a_pod_that_does_not_start_keeps_no_removed_disk(#[case] old: Pod, #[case] actions: Vec<Action>) {
    let view = running("b").with([old, starting("new", "b")]);
    assert_eq!(decide(&view).actions, actions);
}

#[rstest]
#[case::starting(starting("less", "a y"), vec![])]
#[case::ready(ready("less", "a y"), vec![delete("old")])]
fn a_removal_goes_on_while_more_are_asked_for(#[case] less: Pod, #[case] actions: Vec<Action>) {
    let view = running("a").with([ready("old", "a x y"), less, starting("new", "a")]);
    assert_eq!(decide(&view).actions, actions);
}

#[test]
fn of_two_equal_pods_the_ready_one_stays() {
    let view = running("a").with([starting("1", "a"), ready("2", "a")]);
    assert_eq!(decide(&view).actions, [delete("1")]);
}

#[test]
fn a_bad_claim_in_use_keeps_even_a_pod_that_is_not_ready() {
    let view = running("bad").claim("bad", Some(ClaimState::Terminating));
    let view = view.reporting("bad", Ready).with([starting("old", "bad")]);
    assert_eq!(decide(&view).actions, []);
}

#[test]
fn a_bad_claim_in_use_keeps_its_pod() {
    let view = running("a bad").claim("bad", Some(ClaimState::Terminating));
    let view = view.with([ready("old", "a bad"), ready("new", "a")]);
    let decision = decide(&view.reporting("a bad", Ready));
    assert_eq!(decision.actions, []);
    let entries = decision.status.volume_status.iter();
    let uids: Vec<_> = entries.map(|it| &it.hotplug_volume.uid).collect();
    assert_eq!(uids, ["new-uid", "old-uid"]);
}

#[rstest]
fn a_pod_that_a_bad_claim_keeps_from_starting_holds_up_no_removal(
    #[values(None, Some(ClaimState::Lost), Some(ClaimState::Terminating))] bad: Option<ClaimState>,
) {
    let view = running("bad").claim("bad", bad);
    let view = view.reporting("a", Detaching);
    let view = view.reporting("bad", AttachedToNode);
    let view = view.with([starting("old", "a bad")]);
    assert_eq!(decide(&view).actions, [delete("old")]);
}

#[test]
fn each_claim_that_awaits_a_consumer_gets_its_own_trigger() {
    let waits = Some(ClaimState::AwaitsConsumer);
    let view = running("a b c").claim("b", waits).claim("c", waits);
    let trigger = |holds| Action::CreatePod(Role::Trigger, volumes(holds));
    let actions = [create("a"), trigger("b"), trigger("c")];
    assert_eq!(decide(&view).actions, actions);
}

#[rstest]
#[case::unbound("a", ClaimState::AwaitsConsumer, vec![])]
#[case::binding("a", ClaimState::AwaitsBinding, vec![])]
#[case::bound("a", ClaimState::Bound, vec![create("a"), delete("trigger")])]
#[case::unwanted("", ClaimState::AwaitsConsumer, vec![delete("trigger")])]
fn a_trigger_lasts_until_its_claim_is_bound_or_unwanted(
    #[case] wanted: &str,
    #[case] state: ClaimState,
    #[case] actions: Vec<Action>,
) {
    let trigger = pod(Role::Trigger, "trigger", PodState::Starting, "a");
    let view = running(wanted).claim("a", Some(state)).with([trigger]);
    assert_eq!(decide(&view).actions, actions);
}

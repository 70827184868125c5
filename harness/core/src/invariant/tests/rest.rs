//! `no-orphans`, `bounded-churn` and `converges`.

use rstest::rstest;
use serde_json::{Value as Json, json};

use super::builder::*;
use super::calls::{CREATE, DELETE, after};
use crate::invariant::Invariant::{BoundedChurn, Converges, NoOrphans};
use crate::invariant::Kind;

fn left(history: History, resource: Json) -> History {
    history.snapshot(json!([resource]))
}

#[rustfmt::skip]
#[rstest]
#[case(unplugged().attachment(), "in a VolumeAttachment")]
#[case(unplugged().node_volumes(&[HANDLE], &[]), "in `volumesAttached`")]
#[case(unplugged().node_volumes(&[], &[HANDLE]), "in `volumesInUse`")]
#[case(unplugged().holder("hp-2", "Running"), "attachment pod hp-2")]
#[case(unplugged().pod("bind", "trigger", "Succeeded", &["a"]), "trigger pod bind")]
#[case(unplugged().unwanted("Detaching"), "a status entry for a")]
#[case(unplugged().call("ControllerPublishVolume", ""), "still attached on")]
#[case(unplugged().call("NodeStageVolume", STAGED), "still staged at")]
#[case(unplugged().call("NodePublishVolume", PUBLISHED), "still published at")]
#[case(left(unplugged(), json!({"mount": {"path": STAGED}})), "still mounted")]
#[case(left(unplugged(), target()), "a device node for disk a")]
#[case(left(unplugged(), json!({"target": {"pod": "launcher-uid", "name": "a"}})), "a mount for disk a")]
#[case(left(unplugged(), json!({"rule": {"pod": "launcher-uid", "device": DEVICE}})), "may still open block device 7:1")]
#[case(left(unplugged(), json!({"loop": {"name": "loop1", "backing": "/kubernetes.io/csi/pv-a"}})), "loop1 is still attached")]
fn nothing_of_an_unplugged_volume_may_be_left_at_rest(#[case] history: History, #[case] words: &str) {
    history.end().assert_breaks(NoOrphans, words);
}

#[rustfmt::skip]
#[rstest]
#[case(plugged().successor(), "attachment pod hp-1")]
#[case(plugged().answered("ControllerPublishVolume", "node-2", "", "Ok"), "attached on node-2")]
#[case(plugged().call("NodePublishVolume", "/hp-1-uid/a").successor().gone("pod", "hp-1"), "published at /hp-1-uid/a")]
#[case(left(plugged().successor().gone("pod", "hp-1"), json!({"mount": {"path": "/hp-1-uid/a"}})), "still mounted")]
fn a_wanted_volume_must_not_be_held_for_another_pod_or_node(#[case] history: History, #[case] words: &str) {
    history.end().assert_breaks(NoOrphans, words);
}

fn made(has_a_loop: bool) -> History {
    let answer = json!({"handle": HANDLE, "hasALoop": has_a_loop});
    after(&[]).exchange(CREATE, json!({}), answer)
}

#[rstest]
#[case::made_without_it(made(false), true)]
#[case::made_with_it(made(true), false)]
#[case::deleted_since(made(true).done(DELETE), true)]
#[case::with_no_gate(running(), false)]
#[case::with_no_gate_and_no_pv(running().object("pv", "pv-a", json!({"claim": "a", "handle": HANDLE, "phase": "Released", "life": "gone"})), true)]
fn a_drivers_loop_device_may_last_only_as_long_as_a_volume_that_may_have_come_with_it(
    #[case] history: History,
    #[case] is_an_orphan: bool,
) {
    let device = json!({"loop": {"name": "loop1", "backing": HANDLE}});
    let history = left(history, device).end();
    match is_an_orphan {
        true => history.assert_breaks(NoOrphans, "loop1 is still attached"),
        false => history.assert_passes(),
    }
}

#[test]
fn nothing_may_be_left_after_the_clean_up() {
    let cleaning = || plugged().rest().clean_up();
    let history = left(cleaning(), target()).cleaned();
    history.assert_breaks(NoOrphans, "a device node");
    let history = cleaning().launch().cleaned();
    history.assert_breaks(NoOrphans, "launcher pod");
}

#[test]
fn only_a_call_that_succeeded_counts() {
    let failed = |history: History, method| history.answered(method, NODE, STAGED, "Internal");
    failed(unplugged(), "NodeStageVolume").end().assert_passes();
    let staged = unplugged().call("NodeStageVolume", STAGED);
    failed(staged, "NodeUnstageVolume")
        .end()
        .assert_breaks(NoOrphans, "still staged");
}

#[test]
fn what_goes_before_rest_is_no_orphan() {
    let history = left(unplugged(), target()).snapshot(json!([]));
    history.end().assert_passes();
}

#[test]
fn what_belongs_to_another_trial_is_no_orphan() {
    left(unplugged(), json!({"mount": {"path": "/plugins/other"}}))
        .end()
        .assert_passes();
}

/// Each pod is created and deleted.
fn churn(history: History, pods: usize) -> History {
    (0..pods).fold(history, |history, index| {
        let name = format!("extra-{index}");
        history
            .pod(&name, "trigger", "Pending", &[])
            .gone("pod", &name)
    })
}

#[rstest]
#[case::a_start(running(), 1)]
#[case::a_plug(plugged(), 2)]
#[case::a_restart(running().intent(json!({"restart": {"component": "controller", "node": 1}})), 3)]
#[case::but_not_a_crash(running().intent(json!({"crash": {"component": "controller", "node": 1}})), 1)]
#[case::a_deleted_claim(running().object("claim", "a", json!({"phase": "Bound", "life": "gone"})), 3)]
fn each_change_allows_two_pods(#[case] history: History, #[case] spare: usize) {
    churn(history.clone(), spare).end().assert_passes();
    churn(history, spare + 1)
        .end()
        .assert_breaks(BoundedChurn, "pods were created for");
}

#[test]
fn no_pod_may_be_created_at_rest() {
    let history = churn(plugged().rest(), 1).clean_up().cleaned();
    history.assert_breaks(BoundedChurn, "created at rest");
}

#[test]
fn a_wait_must_end_in_time() {
    let unmet = json!({"unmet": {"line": 7, "expected": "Ready", "seen": "it is Bound"}});
    let history = running().then(unmet).end();
    history.assert_breaks(Converges, "expected Ready, but it is Bound");
    assert_eq!(history.judgement().violations[0].line, 7);
}

fn restless(history: History) -> History {
    let history = history.then(json!({"rest": {"busy": "calls go on"}}));
    history.clean_up().cleaned()
}

#[test]
fn rest_must_be_reached() {
    restless(plugged()).assert_breaks(Converges, "rest was not reached: calls go on");
}

#[test]
fn an_orphan_that_is_retried_for_ever_is_only_an_orphan() {
    restless(unplugged().attachment()).assert_breaks(NoOrphans, "VolumeAttachment");
}

#[rustfmt::skip]
#[rstest]
#[case(History::new().start(json!([]), None), "VM vm is not there")]
#[case(running().plug(), "has no status")]
#[case(running().plug().mount("hp-1"), "is MountedToPod")]
#[case(running().plug().mount("hp-1").wanted(entry("Ready", "hp-1")), "is not open")]
#[case(running().plug().mount("hp-1").wanted(entry("Ready", "hp-1")).read(&[]), "no write has completed")]
#[case(plugged().delete_holder(), "no running pod holds it")]
#[case(plugged().delete_holder().successor().io(json!({"failed": {"error": "EIO"}})), "fails: EIO")]
fn the_wanted_state_must_be_reached(#[case] history: History, #[case] words: &str) {
    history.end().assert_breaks(Converges, words);
}

#[test]
fn the_wanted_state_must_stay() {
    let failed = json!({"phase": "Failed", "wants": {}, "entries": {}});
    let history = running().rest().object("vm", "vm", failed).clean_up();
    history
        .cleaned()
        .assert_breaks(Converges, "did not stay: VM vm is Failed");
}

#[test]
fn a_volume_may_wait_for_a_lost_claim_if_its_status_says_why() {
    let waiting = |claim, reason| {
        let entry = json!({"claim": "a", "phase": "Pending", "reason": reason});
        running().claim("a", claim).plug().wanted(entry).end()
    };
    waiting("Lost", "PVCNotReady").assert_passes();
    waiting("Lost", "").assert_breaks(Converges, "is Pending");
    waiting("Bound", "PVCNotReady").assert_breaks(Converges, "is Pending");
}

#[test]
fn the_wanted_state_need_not_outlast_the_start_of_the_clean_up() {
    let cleaning = running().rest().then(json!({"cleanUp": {}}));
    let history = cleaning.no_entry().but(json!({"phase": "Failed"})).stop();
    assert_eq!(history.kinds(Converges), []);
}

#[rstest]
#[case::nothing_amiss(running(), 7, None, Kind::UnmetCondition)]
#[case::the_clean_up(running(), 0, None, Kind::NotRemoved)]
#[case::no_vm(History::new().start(json!([]), None), 7, Some("a"), Kind::NotRunning)]
#[case::any_disk(running().plug(), 7, None, Kind::NoStatus)]
#[case::another_disk(running().plug(), 7, Some("b"), Kind::UnmetCondition)]
fn a_wait_takes_its_kind_from_what_can_have_held_it_up(
    #[case] history: History,
    #[case] line: usize,
    #[case] volume: Option<&str>,
    #[case] kind: Kind,
) {
    assert_eq!(history.unmet(line, volume).kinds(Converges), [kind]);
}

#[test]
fn the_pod_of_a_change_that_is_stuck_is_no_orphan() {
    let history = running().waiting().end();
    history.assert_breaks(Converges, "has no status");
}

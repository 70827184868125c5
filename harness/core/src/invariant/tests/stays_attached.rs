//! `stays-attached`.

use rstest::rstest;
use serde_json::json;

use super::builder::{History, NODE, PUBLISHED, STAGED, entry, plugged, read, running, target};
use crate::invariant::Invariant::StaysAttached;
use crate::invariant::Kind::{self, OnlyListed, TakenOut, TakenOutAfterFallback};
use crate::invariant::Party;

/// A later snapshot finds the disk still open.
fn confirmed(history: History) -> History {
    history.snapshot(json!([target()]))
}

#[rstest]
#[case("NodeUnpublishVolume", PUBLISHED, "was unpublished")]
#[case("NodeUnstageVolume", STAGED, "was unstaged")]
#[case("ControllerUnpublishVolume", "", "was detached")]
fn no_call_may_take_a_volume_in_use(#[case] method: &str, #[case] path: &str, #[case] words: &str) {
    let history = confirmed(plugged().call(method, path));
    history.end().assert_breaks(StaysAttached, words);
}

#[test]
fn a_volume_in_use_must_keep_its_volume_attachment() {
    let history = confirmed(plugged().gone("attachment", "va")).attachment();
    history
        .end()
        .assert_breaks(StaysAttached, "lost its VolumeAttachment");
}

#[test]
fn a_pod_must_not_go_before_its_successor_runs() {
    let history = plugged().holder("hp-2", "Pending").gone("pod", "hp-1");
    let history = confirmed(history).successor();
    history
        .end()
        .assert_breaks(StaysAttached, "no running pod once hp-1 went");
}

#[test]
fn a_disk_must_not_be_taken_from_a_guest_that_wants_it() {
    let history = plugged().closed().read(&[1]).wrote(2);
    history
        .end()
        .assert_breaks(StaysAttached, "still wanted it");
}

/// The guest has written, and then the status goes from `MountedToPod` through these phases.
fn mounted_then(phases: &[&str]) -> History {
    let history = running().plug().mount("hp-1").read(&[]).wrote(1);
    phases
        .iter()
        .fold(history, |it, phase| it.wanted(entry(phase, "hp-1")))
}

#[rstest]
#[case::it_did(mounted_then(&["Bound"]), TakenOutAfterFallback)]
#[case::it_stayed(mounted_then(&["MountedToPod"]), TakenOut)]
#[case::it_is_still_attached(mounted_then(&["AttachedToNode"]), TakenOut)]
#[case::it_has_only_read_since(mounted_then(&["Bound", "Ready"]).read(&[1]), TakenOutAfterFallback)]
#[case::it_has_worked_since(mounted_then(&["Bound", "Ready"]).wrote(2), TakenOut)]
#[case::it_was_plugged_since(mounted_then(&["Bound"]).plug(), TakenOut)]
fn a_disk_that_is_taken_says_whether_its_status_fell_back(
    #[case] history: History,
    #[case] kind: Kind,
) {
    assert_eq!(history.closed().kinds(StaysAttached), [kind]);
}

#[test]
fn a_volume_is_in_use_after_its_unplug_until_the_guest_closes_it() {
    let history = confirmed(plugged().unplug().call("NodeUnstageVolume", STAGED));
    let history = history.closed().unmount();
    history.end().assert_breaks(StaysAttached, "was unstaged");
}

#[test]
fn a_plain_pod_must_keep_its_own_publish_though_others_remain() {
    let (consumer, path) = (json!({"pod": "p"}), "/pods/p-uid/pv-a");
    let disks = json!([{"name": "a", "volume": "a"}]);
    let pod = json!({"role": "plain", "owner": "p-uid", "phase": "Running", "ready": true, "claims": ["a"]});
    let history = plugged()
        .intent(json!({"start": {"consumer": consumer, "node": NODE, "disks": disks}}))
        .then(json!({"created": {"consumer": consumer, "uid": "p-uid"}}))
        .call("NodePublishVolume", path)
        .object("pod", "p", pod)
        .io_of("p", "ns/a", read(&[1]))
        .io_of("p", "ns/a", json!({"wrote": {"region": 2, "sequence": 1}}))
        .call("NodeUnpublishVolume", path);
    let history = confirmed(history).intent(json!({"stop": consumer}));
    let history = history.gone("pod", "p").end();
    history.assert_breaks(StaysAttached, "while pod p was using it");
    assert_eq!(history.judgement().violations.len(), 1);
}

#[test]
fn a_handover_may_unpublish_the_old_pod() {
    let path = "/pods/hp-2-uid/pv-a";
    let history = plugged().call("NodePublishVolume", path).successor();
    let history = history
        .gone("pod", "hp-1")
        .call("NodeUnpublishVolume", PUBLISHED);
    let history = confirmed(history).rest().clean_up();
    let history = history.call("NodeUnpublishVolume", path);
    history.cleaned().assert_passes();
}

#[test]
fn a_volume_may_be_detached_from_another_node() {
    let history = plugged().answered("ControllerUnpublishVolume", "node-2", "", "Ok");
    confirmed(history).end().assert_passes();
}

#[test]
fn a_volume_is_not_in_use_before_its_first_write() {
    let history = running().plug().mount("hp-1").read(&[]);
    let history = confirmed(history.call("NodeUnstageVolume", STAGED)).wrote(1);
    history.wanted(entry("Ready", "hp-1")).end().assert_passes();
}

#[test]
fn news_of_a_detach_may_overtake_the_closing_of_the_disk() {
    let history = plugged().unplug().call("NodeUnpublishVolume", PUBLISHED);
    let history = history.snapshot_begun(2, json!([target()]));
    assert!(history.judge().needs_snapshot());
    let history = history.closed();
    assert!(!history.judge().needs_snapshot());
    history.unmount().end().assert_passes();
}

#[test]
fn a_disk_that_is_wanted_again_may_still_be_closed_for_its_unplug() {
    let history = plugged().unplug().plug().wanted(entry("Ready", "hp-1"));
    history.closed().read(&[1]).wrote(2).end().assert_passes();
}

#[rstest]
#[case(json!({"stop": {"vm": "vm"}}))]
#[case(json!({"deleteLauncher": {"vm": "vm"}}))]
fn deleting_the_consumer_ends_the_use(#[case] intent: serde_json::Value) {
    let history = confirmed(plugged().intent(intent).gone("pod", "hp-1").detach());
    let history = history.gone("pod", "launcher").snapshot(json!([]));
    history.end().assert_passes();
}

#[test]
fn a_step_that_deletes_the_attachment_pod_excuses_the_detach() {
    let history = confirmed(plugged().delete_holder().detach()).closed();
    let history = history.successor().read(&[1]).wrote(2);
    history.end().assert_passes();
}

#[test]
fn that_excuse_ends_with_the_first_write_under_the_replacement() {
    let history = plugged().delete_holder().successor().wrote(2);
    let history = history.call("NodeUnstageVolume", STAGED);
    confirmed(history)
        .end()
        .assert_breaks(StaysAttached, "was unstaged");
}

#[test]
fn neither_a_write_before_the_replacement_nor_the_replacement_alone_ends_it() {
    let history = plugged().delete_holder().wrote(2).successor();
    let history = confirmed(history.call("NodeUnstageVolume", STAGED));
    history.wrote(3).end().assert_passes();
}

#[test]
fn a_relist_may_show_the_old_pod_gone_before_its_successor() {
    let history = plugged().relist(2).gone("pod", "hp-1").successor();
    confirmed(history).end().assert_passes();
}

#[test]
fn a_pod_that_goes_after_a_relist_is_judged_again() {
    let history = plugged().relist(1).holder("hp-2", "Pending");
    let history = confirmed(history.gone("pod", "hp-1")).successor();
    history.end().assert_breaks(StaysAttached, "once hp-1 went");
}

#[test]
fn the_unplug_of_a_disk_that_was_never_opened_excuses_no_later_close() {
    let pending = json!({"claim": "a", "phase": "Pending"});
    let history = running().plug().wanted(pending);
    let history = history
        .intent(json!({"unplug": {"vm": "vm", "name": "a"}}))
        .no_entry();
    assert!(history.judge().needs_snapshot());
    let replugged = history.snapshot(json!([])).plug().mount("hp-1");
    let ready = replugged.read(&[]).wrote(1).wanted(entry("Ready", "hp-1"));
    let history = ready.closed().read(&[1]).wrote(2).end();
    history.assert_breaks(StaysAttached, "still wanted it");
}

#[rstest]
#[case::of_another_consumer(plugged().unplug().plain_pod("Pending"), &[])]
#[case::of_its_vm(plugged().unplug().stop().start(json!([]), None).plug().read(&[1]), &[TakenOut])]
fn an_unplug_excuses_a_close_until_the_next_start(
    #[case] history: History,
    #[case] expected: &[Kind],
) {
    assert_eq!(history.closed().kinds(StaysAttached), expected);
}

#[rstest]
#[case::later(|it: History| it.snapshot(json!([])), true)]
#[case::in_that_millisecond(|it: History| it.snapshot_at_once(json!([])), false)]
#[case::on_another_node(|it: History| it.snapshot(json!([])).but(json!({"node": "node-2"})), false)]
fn only_a_later_look_at_the_guest_s_node_settles_a_question(
    #[case] look: fn(History) -> History,
    #[case] settles: bool,
) {
    let suspected = plugged().gone("attachment", "va");
    let never_closed = plugged().unplug().no_entry();
    for history in [suspected, never_closed] {
        assert_eq!(look(history).judge().needs_snapshot(), !settles);
    }
}

#[test]
fn a_volume_that_its_pod_only_lists_is_lost_through_the_subject_s_fault() {
    let listed = plugged()
        .holder("hp-1", "Running")
        .but(json!({"unmounted": ["a"]}));
    let history = confirmed(listed.call("NodeUnstageVolume", STAGED));
    assert_eq!(history.kinds(StaysAttached), [OnlyListed]);
    assert_eq!(history.blamed(StaysAttached, ""), Some(Party::Subject));
}

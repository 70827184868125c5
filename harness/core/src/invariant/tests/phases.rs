//! `phase-order`.

use rstest::rstest;
use serde_json::json;

use super::builder::{History, entry, plugged, running, target};
use crate::invariant::Invariant::PhaseOrder;
use crate::invariant::Kind::{self, MountedAgain, PodGoneBeforeUnmount, StatusGoneBeforePod};

/// An entry that nobody wants goes through these phases, and then away.
fn moving(history: History, phases: &[&str]) -> History {
    let history = history.holder("hp-1", "Running");
    let history = phases.iter().fold(history, |it, phase| it.unwanted(phase));
    history.gone("pod", "hp-1").no_entry().end()
}

#[rstest]
#[case(&["Pending", "Bound", "AttachedToNode", "MountedToPod", "Ready", "UnMountedFromPod", "Detaching"])]
#[case(&["Pending", "Ready", "UnMountedFromPod"])]
#[case(&["MountedToPod", "Bound", "Detaching"])]
#[case(&["Detaching", "Bound", "AttachedToNode", "UnMountedFromPod"])]
fn phases_may_be_skipped_and_may_start_over(#[case] phases: &[&str]) {
    moving(running(), phases).assert_passes();
}

#[rstest]
#[case("Ready", "Bound")]
#[case("Ready", "AttachedToNode")]
#[case("Ready", "MountedToPod")]
#[case("Ready", "Detaching")]
#[case("MountedToPod", "Detaching")]
#[case("Detaching", "MountedToPod")]
#[case("Pending", "UnMountedFromPod")]
fn a_phase_must_move_along_a_legal_edge(#[case] from: &str, #[case] to: &str) {
    moving(running(), &[from, to, "Ready", "UnMountedFromPod"])
        .assert_breaks(PhaseOrder, &format!("went from {from} to {to}"));
}

#[rstest]
fn an_entry_must_not_go_while_mounted(#[values("MountedToPod", "Ready")] phase: &str) {
    moving(running(), &[phase]).assert_breaks(PhaseOrder, "lost its status entry");
}

#[test]
fn a_relist_may_hide_phases() {
    moving(running().relist(3), &["Ready", "Detaching"]).assert_passes();
}

#[test]
fn a_wanted_disk_must_stay_ready() {
    let history = plugged().wanted(entry("UnMountedFromPod", "hp-1"));
    let history = history.wanted(entry("Ready", "hp-1"));
    history
        .end()
        .assert_breaks(PhaseOrder, "while it was wanted");
}

#[test]
fn a_wanted_disk_must_keep_its_place_in_the_guest() {
    let mut moved = entry("Ready", "hp-1");
    moved["target"] = "sdb".into();
    let history = plugged().wanted(moved).end();
    history.assert_breaks(PhaseOrder, "to sdb in the guest");
}

#[test]
fn a_disk_that_is_wanted_again_may_still_be_unmounted_for_its_unplug() {
    let history = plugged().unplug().plug().wanted(entry("Ready", "hp-1"));
    let history = history.closed().wanted(entry("UnMountedFromPod", "hp-1"));
    let history = history.read(&[1]).wrote(2).wanted(entry("Ready", "hp-1"));
    history.end().assert_passes();
}

#[test]
fn the_guest_must_close_a_disk_before_it_is_unmounted() {
    let history = plugged().unplug().io(json!({"closed": {"present": false}}));
    let history = history.unmount().end();
    history.assert_breaks(PhaseOrder, "before the guest closed it");
}

fn unmounted() -> History {
    plugged().unplug().closed().unwanted("UnMountedFromPod")
}

fn finished(history: History) -> History {
    history.snapshot(json!([])).no_entry().detach().end()
}

#[test]
fn a_disk_must_be_unmounted_before_its_pod_goes() {
    let history = unmounted().gone("pod", "hp-1").snapshot(json!([target()]));
    finished(history).assert_breaks(PhaseOrder, "before the disk was unmounted");
}

#[test]
fn a_plug_into_another_vm_does_not_excuse_a_pod_that_went_too_soon() {
    let plug = json!({"plug": {"vm": "other", "disk": {"name": "a", "volume": "b"}}});
    let history = unmounted().gone("pod", "hp-1").intent(plug);
    finished(history.snapshot(json!([target()])))
        .assert_breaks(PhaseOrder, "before the disk was unmounted");
}

#[test]
fn a_snapshot_that_began_before_the_pod_went_proves_nothing() {
    let history = unmounted().gone("pod", "hp-1");
    let history = history.snapshot_begun(1, json!([target()]));
    assert!(history.judge().needs_snapshot());
    finished(history).assert_passes();
}

#[test]
fn a_step_may_delete_the_pod_of_a_mounted_disk() {
    finished(unmounted().delete_holder().snapshot(json!([target()]))).assert_passes();
}

#[test]
fn versions_decide_whether_the_pod_went_before_the_entry() {
    finished(unmounted().gone("pod", "hp-1").no_entry().overtaking()).assert_passes();
    finished(unmounted().no_entry().gone("pod", "hp-1").overtaking())
        .assert_breaks(PhaseOrder, "went before its attachment pod hp-1");
}

#[test]
fn a_relist_may_hide_when_the_pod_went() {
    finished(unmounted().no_entry().relist(1).gone("pod", "hp-1")).assert_passes();
}

#[test]
fn a_vm_that_is_deleted_keeps_no_order() {
    let vm = json!({"life": "terminating", "phase": "Running", "wants": {}, "entries": {}});
    let history = plugged().rest().clean_up().object("vm", "vm", vm);
    let history = history.io(json!({"closed": {"present": false}}));
    history.cleaned().assert_passes();
}

#[rstest]
#[case::said_to_be_unmounted(unmounted().gone("pod", "hp-1"), &[MountedAgain])]
#[case::ready_since(unmounted().unwanted("Ready").gone("pod", "hp-1"), &[PodGoneBeforeUnmount])]
#[case::unplugged_anew(unmounted().plug().ask_to_unplug().gone("pod", "hp-1"), &[PodGoneBeforeUnmount])]
#[case::held_by_another_pod(unmounted().holder("hp-2", "Running").gone("pod", "hp-1"), &[])]
#[case::wanted_again(unmounted().gone("pod", "hp-1").plug(), &[])]
fn a_disk_is_found_mounted_after_its_pod_went(#[case] history: History, #[case] expected: &[Kind]) {
    assert_eq!(
        history.snapshot(json!([target()])).kinds(PhaseOrder),
        expected
    );
}

#[test]
fn neither_another_launcher_s_disk_nor_a_snapshot_of_that_millisecond_proves_anything() {
    let gone = || unmounted().gone("pod", "hp-1");
    let another_s = json!([{"target": {"pod": "other-uid", "name": "a"}}]);
    assert_eq!(gone().snapshot(another_s).kinds(PhaseOrder), []);
    assert_eq!(
        gone().snapshot_at_once(json!([target()])).kinds(PhaseOrder),
        []
    );
}

#[rstest]
#[case::beside_another_disk(unmounted().vm(json!({"b": "b"}), json!({"b": {"claim": "b", "phase": "Bound"}})), &[StatusGoneBeforePod])]
#[case::wanted_under_another_name(unmounted().vm(json!({"x": "a"}), json!({})), &[])]
#[case::listed_under_another_name(unmounted().vm(json!({}), json!({"x": entry("Bound", "hp-1")})), &[])]
#[case::a_pod_that_has_begun_to_go(unmounted().holder("hp-1", "Running").but(json!({"life": "terminating"})).no_entry().gone("pod", "hp-1"), &[])]
#[case::a_trigger_pod(unmounted().pod("bind", "trigger", "Pending", &["a"]).gone("pod", "hp-1").no_entry(), &[])]
#[case::a_later_pod(unmounted().gone("pod", "hp-1").no_entry().holder("hp-2", "Pending"), &[])]
fn an_entry_waits_only_for_its_own_live_attachment_pod(
    #[case] history: History,
    #[case] expected: &[Kind],
) {
    assert_eq!(history.then(json!({"end": {}})).kinds(PhaseOrder), expected);
}

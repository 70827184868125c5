//! What a node's fault makes legal, and that the same is not legal without it.

use rstest::rstest;
use serde_json::{Value as Json, json};

use super::builder::*;
use super::calls::{ATTACH, DETACH, PUBLISH, STAGE, UNPUBLISH, UNSTAGE, after};
use crate::invariant::Invariant::{Converges, CsiContract, CsiOrder, DataIntact, NoOrphans};
use crate::invariant::Kind;
use crate::invariant::fencing::{DOES_NOT_FENCE, FENCES};

const OTHER: &str = "node-2";

impl History {
    fn strike(self, faults: &[&str]) -> Self {
        (faults.iter()).fold(self, |it, fault| it.intent(json!({*fault: NODE})))
    }
}

fn in_use() -> History {
    after(&[ATTACH, STAGE, PUBLISH])
}

fn at_work() -> History {
    (plugged().pod_on(NODE, "launcher", "launcher", &[])).pod_on(NODE, "hp-1", "attachment", &["a"])
}

#[test]
fn what_a_dead_node_holds_is_an_orphan_only_once_the_node_is_back() {
    let dead = || {
        at_work()
            .strike(&["powerOff"])
            .intent(json!({"lose": {"vm": "vm"}}))
    };
    let back = |history: History| history.intent(json!({"powerOn": NODE}));
    back(dead().rest()).clean_up().cleaned().assert_passes();
    let history = back(dead()).end();
    history.assert_breaks(NoOrphans, "still attached on node-1");
    let violations = history.judgement().violations;
    assert!(violations.iter().all(|it| !it.message.contains("staged")));
}

#[test]
fn a_wait_for_a_volume_to_leave_a_dead_node_runs_out_as_not_removed() {
    let unmet = json!({"line": 1, "expected": "detached", "seen": "attached", "volume": "a"});
    let history = in_use().strike(&["powerOff", "outOfService"]);
    let history = history.then(json!({"unmet": unmet}));
    assert_eq!(history.kinds(Converges), [Kind::NotRemoved]);
}

#[rstest]
#[case(&["powerOff"], true)]
#[case(&["powerOff", "powerOn"], false)]
#[case(&[], false)]
fn a_volume_is_detached_although_a_dead_node_still_lists_it_as_in_use(
    #[case] faults: &[&str],
    #[case] is_detached: bool,
) {
    let history = running().node_volumes(&[], &[HANDLE]).strike(faults);
    assert_eq!(
        history.judge().world().is_detached("a").is_ok(),
        is_detached
    );
}

#[rstest]
#[case(&[], 0, &[Kind::StillPublished])]
#[case(&[], 360, &[Kind::StillPublished])]
#[case(&["powerOff"], 0, &[Kind::DetachedUnfenced])]
#[case(&["powerOff"], 359, &[Kind::DetachedUnfenced])]
#[case(&["powerOff"], 360, &[])]
#[case(&["powerOff", "outOfService"], 0, &[])]
#[case(&["powerOff", "powerOn"], 0, &[])]
#[case(&["partition"], 359, &[Kind::StillPublished])]
#[case(&["partition"], 360, &[])]
#[case(&["partition", "rejoin"], 360, &[Kind::StillPublished])]
#[case(&["partition", "outOfService"], 0, &[])]
fn a_silent_node_loses_a_volume_only_to_the_taint_or_after_six_minutes(
    #[case] faults: &[&str],
    #[case] seconds: usize,
    #[case] kinds: &[Kind],
) {
    let history = in_use().strike(faults).pause(seconds).done(DETACH);
    assert_eq!(history.kinds(CsiOrder), kinds);
}

#[test]
fn no_time_lets_a_volume_go_that_a_pod_on_the_silent_node_still_has() {
    let held = in_use().pod_on(NODE, "hp-1", "attachment", &["a"]);
    let history = held.strike(&["partition"]).pause(3600).done(DETACH);
    assert_eq!(history.kinds(CsiOrder), [Kind::StillPublished]);
}

#[test]
fn no_fault_lets_a_second_node_have_a_volume_before_its_detach() {
    let history = in_use().strike(&["powerOff", "outOfService"]);
    let history = history.exchange(ATTACH, json!({"node": OTHER}), json!({}));
    assert_eq!(history.kinds(CsiOrder), [Kind::SecondNode]);
}

#[rstest]
#[case(&[STAGE, PUBLISH], &[], &[])]
#[case(&[UNPUBLISH, UNSTAGE, DETACH], &[], &[])]
#[case(&[UNSTAGE], &[], &[Kind::StillPublished])]
#[case(&[PUBLISH], &[Kind::NotStaged], &[])]
fn a_reboot_undoes_the_stage_and_the_publish_and_leaves_the_attachment(
    #[case] calls: &[&str],
    #[case] after_a_reboot: &[Kind],
    #[case] without: &[Kind],
) {
    let kinds = |faults| {
        let history = in_use().strike(faults);
        (calls.iter().fold(history, |it, call| it.done(call))).kinds(CsiOrder)
    };
    assert_eq!(kinds(&["powerOff", "powerOn"]), after_a_reboot);
    assert_eq!(kinds(&[]), without);
}

#[rstest]
#[case(&["powerOff", "powerOn"], &[])]
#[case(&[], &[Kind::NotIdempotent])]
fn a_stage_after_a_reboot_is_no_repeat(#[case] faults: &[&str], #[case] kinds: &[Kind]) {
    let history = after(&[ATTACH, STAGE]).strike(faults);
    assert_eq!(history.refused(STAGE, "Internal").kinds(CsiContract), kinds);
}

fn failure() -> Json {
    json!({"failed": {"error": "Input/output error", "errno": 5}})
}

#[rstest]
#[case(&[])]
#[case(&["partition"])]
fn a_partition_alone_excuses_no_failed_write(#[case] faults: &[&str]) {
    let history = at_work().strike(faults).io(failure());
    assert_eq!(history.kinds(DataIntact), [Kind::IoError]);
}

/// The VM has been given up on a node that is cut off, and a pod on another waits for its disk.
fn given_up() -> History {
    let (consumer, disks) = (json!({"pod": "new"}), json!([{"name": "a", "volume": "a"}]));
    let pod = json!({"role": "plain", "owner": "new-uid", "phase": "Running", "ready": true, "claims": ["a"], "node": OTHER});
    (at_work().strike(&["partition", "outOfService", "evict"]))
        .intent(json!({"lose": {"vm": "vm"}}))
        .intent(
            json!({"start": {"consumer": consumer, "node": OTHER, "disks": disks, "state": null}}),
        )
        .then(json!({"created": {"consumer": consumer, "uid": "new-uid"}}))
        .object("pod", "new", pod)
}

fn taken_over(history: History, found: &[u64]) -> History {
    let attached = history.answered(ATTACH, OTHER, "", "Ok");
    attached.io_on(OTHER, "new", read(found))
}

#[test]
fn the_next_node_is_owed_the_old_guest_s_writes_until_the_detach() {
    let before = given_up().wrote(2).call(DETACH, "");
    assert_eq!(
        taken_over(before, &[1]).kinds(DataIntact),
        [Kind::LostWrite]
    );
    let after = || given_up().call(DETACH, "").wrote(2);
    assert_eq!(taken_over(after(), &[1]).kinds(DataIntact), []);
    assert_eq!(
        taken_over(after(), &[]).kinds(DataIntact),
        [Kind::LostWrite]
    );
}

#[test]
fn whether_the_old_writer_is_fenced_is_a_note_and_no_violation() {
    let history = || {
        let taken = taken_over(given_up().call(DETACH, ""), &[1]);
        taken.io_on(OTHER, "new", json!({"wrote": {"region": 2, "sequence": 1}}))
    };
    let says = |history: History| {
        assert_eq!(history.kinds(DataIntact), []);
        let notes = history.judgement().notes;
        [FENCES, DOES_NOT_FENCE].map(|note| notes.iter().any(|it| it == note))
    };
    assert_eq!(says(history().io(failure())), [true, false]);
    assert_eq!(says((2..8).fold(history(), History::wrote)), [false, true]);
    // Its report may just be late.
    assert_eq!(says(history().wrote(2)), [false, false]);
    // kubelet ends it.
    assert_eq!(
        says(history().strike(&["rejoin"]).io(failure())),
        [false, false]
    );
}

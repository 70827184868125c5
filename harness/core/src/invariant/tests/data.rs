//! `data-intact`.

use rstest::rstest;
use serde_json::{Value as Json, json};

use super::builder::{History, entry, plugged, read, target, unplugged};
use super::calls::PUBLISH;
use crate::invariant::Invariant::DataIntact;
use crate::invariant::Kind::{self, IoError, LostWrite};

fn failed() -> Json {
    json!({"failed": {"error": "EIO"}})
}

#[rstest]
#[case(failed(), "failed: EIO")]
#[case(json!({"foreign": {"found": "ns/b"}}), "should be ns/a, but is ns/b")]
#[case(json!({"changed": {"expected": [0, 1, 0, 0, 0, 0, 0, 0], "found": [0, 9, 0, 0, 0, 0, 0, 0]}}), "should hold")]
#[case(json!({"read": {"device": [7, 2], "regions": []}}), "was published as 7:1")]
#[case(read(&[]), "lost write 1 of region 0")]
#[case(json!({"damaged": {"device": [7, 1], "offset": 8192, "found": "zeros"}}), "has zeros at byte 8192")]
fn a_guest_must_find_its_own_disk_as_it_left_it(#[case] outcome: Json, #[case] words: &str) {
    let history = plugged().io(outcome).read(&[1]).wrote(2);
    history.end().assert_breaks(DataIntact, words);
}

#[test]
fn a_guest_must_get_the_disk_that_was_asked_for() {
    let history = plugged().io_of("launcher", "ns/b", read(&[]));
    history
        .end()
        .assert_breaks(DataIntact, "ns/b, which was not asked for");
}

/// `a` is plugged again, and the guest finds these writes.
fn replugged(history: History, writes: &[u64]) -> History {
    let history = history.plug().mount("hp-2").read(writes).wrote(2);
    history.wanted(entry("Ready", "hp-2")).end()
}

#[test]
fn writes_must_survive_a_replug() {
    replugged(unplugged(), &[1]).assert_passes();
    replugged(unplugged(), &[]).assert_breaks(DataIntact, "lost write 1");
}

#[test]
fn a_claim_that_is_made_anew_owes_nothing() {
    let gone = json!({"phase": "Bound", "life": "gone"});
    let history = unplugged().object("claim", "a", gone).claim("a", "Bound");
    replugged(history, &[]).assert_passes();
}

#[test]
fn only_the_oldest_write_of_a_ring_may_be_torn() {
    let full = || (2..=10).fold(plugged(), History::wrote);
    full().read(&[4, 5, 6, 7, 8, 9, 10]).end().assert_passes();
    let history = full().read(&[3, 5, 6, 7, 8, 9, 10]).end();
    history.assert_breaks(DataIntact, "lost write 4");
}

#[test]
fn a_write_may_be_there_before_it_is_acknowledged_but_must_then_stay() {
    let seen = || plugged().read(&[1, 2]);
    seen().end().assert_passes();
    let history = seen().read(&[1]).end();
    history.assert_breaks(DataIntact, "lost write 2");
}

#[test]
fn the_write_of_another_guest_may_overtake_a_read() {
    let wrote = json!({"wrote": {"region": 2, "sequence": 1}});
    let history = plugged().io_of("other", "ns/a", wrote).read(&[1]);
    history.end().assert_passes();
}

#[test]
fn a_guest_needs_its_disk_until_its_pod_is_gone() {
    let history = plugged().rest().clean_up().io(failed());
    history.cleaned().assert_passes();
    let history = plugged().rest().stop().io(failed()).clean_up();
    history.cleaned().assert_breaks(DataIntact, "EIO");
}

/// A second guest on the disk has written.
fn shared() -> History {
    (plugged().plain_pod("Running"))
        .io_of("p", "ns/a", read(&[1]))
        .io_of("p", "ns/a", json!({"wrote": {"region": 2, "sequence": 1}}))
}

#[test]
fn a_read_that_began_after_another_guest_s_write_must_find_it() {
    let violations = |history: History| history.judgement().violations;
    let may_have_begun_before = shared().snapshot(json!([target()])).read(&[1]);
    assert_eq!(violations(may_have_begun_before.clone()), []);
    let rings = json!([[0, [0, 1, 0, 0, 0, 0, 0, 0]], [2, [0, 1, 0, 0, 0, 0, 0, 0]]]);
    let both = json!({"read": {"device": [7, 1], "regions": rings}});
    assert_eq!(violations(may_have_begun_before.clone().io(both)), []);
    let lost = violations(may_have_begun_before.read(&[1]));
    assert!(lost[0].message.contains("lost write 1 of region 2"));
}

#[test]
fn a_deleted_attachment_pod_excuses_errors_until_the_disk_works_again() {
    let replaced = plugged().delete_holder().io(failed()).successor();
    let healed = replaced.io(failed()).wrote(2);
    healed.clone().end().assert_passes();
    let history = healed.io(failed()).wrote(3);
    history.end().assert_breaks(DataIntact, "EIO");
}

#[test]
fn a_deleted_attachment_pod_excuses_no_lost_write() {
    let history = plugged().delete_holder().read(&[]).successor().wrote(2);
    history.end().assert_breaks(DataIntact, "lost write 1");
}

#[rstest]
#[case::another_claim_has_gone(shared().claim_gone("b").snapshot(json!([])), &[LostWrite])]
#[case::its_claim_has_gone(shared().claim_gone("a").snapshot(json!([])), &[])]
#[case::the_snapshot_may_have_come_first(shared().snapshot_at_once(json!([])), &[])]
#[case::no_node_is_looked_at(shared().snapshot(json!([])).with("nodesNotChecked", json!("no probe")), &[])]
fn another_guest_s_write_is_owed_only_if_it_surely_came_first(
    #[case] history: History,
    #[case] expected: &[Kind],
) {
    assert_eq!(history.read(&[1]).read(&[1]).kinds(DataIntact), expected);
}

#[rstest]
#[case::another_consumer_starts(unplugged().plug().plain_pod("Pending"), &[LostWrite])]
#[case::its_claim_changes(unplugged().plug().claim("a", "Bound"), &[LostWrite])]
#[case::another_claim_goes(unplugged().plug().claim_gone("b"), &[LostWrite])]
#[case::its_claim_goes(unplugged().plug().claim_gone("a"), &[])]
#[case::it_is_read_before_it_is_closed(plugged().unplug().plug().read(&[1]).closed(), &[LostWrite])]
fn what_a_plug_is_owed_lasts_until_the_disk_is_opened(
    #[case] history: History,
    #[case] expected: &[Kind],
) {
    assert_eq!(history.read(&[]).kinds(DataIntact), expected);
}

#[rstest]
#[case::its_pod_is_ending(plugged().stop().pod("launcher", "launcher", "Running", &[]).but(json!({"life": "terminating"})), &[IoError])]
#[case::another_pod_is_gone(plugged().stop().gone("pod", "hp-1"), &[IoError])]
#[case::its_pod_is_gone(plugged().stop().gone("pod", "launcher"), &[])]
#[case::a_step_had_taken_the_disk(plugged().delete_holder().stop(), &[])]
fn a_guest_that_shuts_down_gets_an_error(#[case] history: History, #[case] expected: &[Kind]) {
    assert_eq!(history.io(failed()).kinds(DataIntact), expected);
}

#[rstest]
fn a_message_says_so_if_it_leaves_devices_out(#[values(15, 16, 17)] count: u32) {
    let publish =
        |it: History, minor| it.exchange(PUBLISH, json!({}), json!({"device": [7, minor]}));
    let history = (1..=count).fold(plugged(), publish);
    let history = history.io(json!({"read": {"device": [8, 0], "regions": []}}));
    let message = history.judgement().violations.remove(0).message;
    assert_eq!(
        message.ends_with("and more"),
        !message.contains(&format!("7:{count}")),
        "{message}"
    );
}

//! `data-intact`.

use rstest::rstest;
use serde_json::{Value as Json, json};

use super::builder::{History, entry, plugged, read, unplugged};
use crate::invariant::Invariant::DataIntact;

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

/// A second guest on the disk has written, and then the first one's node is looked at.
fn shared() -> History {
    let pod = json!({"pod": "p"});
    let disks = json!([{"name": "a", "volume": "a"}]);
    let running = json!({"role": "plain", "owner": "p-uid", "phase": "Running", "ready": true, "claims": ["a"]});
    (plugged().intent(json!({"start": {"consumer": pod, "node": "node-1", "disks": disks}})))
        .then(json!({"created": {"consumer": pod, "uid": "p-uid"}}))
        .object("pod", "p", running)
        .io_of("p", "ns/a", read(&[1]))
        .io_of("p", "ns/a", json!({"wrote": {"region": 2, "sequence": 1}}))
        .snapshot(json!([super::builder::target()]))
}

#[test]
fn a_read_that_began_after_another_guest_s_write_must_find_it() {
    let violations = |history: History| history.judgement().violations;
    let may_have_begun_before = shared().read(&[1]);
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

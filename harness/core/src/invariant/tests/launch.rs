//! `claim-before-launch`.

use rstest::rstest;
use serde_json::json;

use super::builder::{History, read};
use crate::invariant::Invariant::ClaimBeforeLaunch;

fn starting(waits: bool) -> History {
    let disks = json!([{"name": "a", "volume": "vm.state"}]);
    History::new()
        .then(json!({"class": {"name": "class", "waitsForConsumer": waits}}))
        .start(disks, Some("vm.state"))
}

/// However it began, the claim binds and the guest runs.
fn ending(history: History) -> History {
    let wrote = json!({"wrote": {"region": 0, "sequence": 1}});
    (history.claim("state", "Bound").no_entry())
        .io_of("launcher", "ns/state", read(&[]))
        .io_of("launcher", "ns/state", wrote)
        .end()
}

#[rstest]
#[case("Bound", false)]
#[case("Pending", true)]
fn a_bound_claim_or_one_that_waits_for_it_lets_a_vm_launch(
    #[case] phase: &str,
    #[case] waits: bool,
) {
    ending(starting(waits).claim("state", phase).launch()).assert_passes();
}

#[rstest]
#[case("Pending", false, "was Pending on an Immediate class")]
#[case("Lost", true, "was Lost")]
fn any_other_claim_must_hold_it_up(#[case] phase: &str, #[case] waits: bool, #[case] words: &str) {
    ending(starting(waits).claim("state", phase).launch()).assert_breaks(ClaimBeforeLaunch, words);
}

#[test]
fn a_vm_must_not_launch_without_its_claim() {
    ending(starting(true).launch()).assert_breaks(ClaimBeforeLaunch, "did not exist");
    let gone = json!({"phase": "Bound", "life": "gone"});
    let history = starting(true).object("claim", "state", gone).launch();
    ending(history).assert_breaks(ClaimBeforeLaunch, "did not exist");
}

#[test]
fn versions_decide_the_order_of_binding_and_launch() {
    let pending = || starting(false).claim("state", "Pending");
    ending(pending().claim("state", "Bound").launch().overtaking()).assert_passes();
    ending(pending().launch().claim("state", "Bound").overtaking())
        .assert_breaks(ClaimBeforeLaunch, "was Pending");
}

#[test]
fn a_relist_may_hide_when_the_claim_was_bound() {
    let history = starting(false).claim("state", "Pending").relist(2);
    ending(history.launch()).assert_passes();
}

#[test]
fn only_the_creation_of_the_launcher_needs_the_claim() {
    let pending = starting(false).claim("state", "Pending");
    let bound = pending
        .pod("bind", "trigger", "Pending", &[])
        .claim("state", "Bound");
    let history = bound.launch().claim("state", "Lost").launch();
    assert_eq!(ending(history).kinds(ClaimBeforeLaunch), []);
}

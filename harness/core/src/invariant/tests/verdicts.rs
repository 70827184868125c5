//! From violations to a verdict.

use rstest::rstest;
use serde_json::json;

use super::builder::{History, plugged, running, unplugged};
use crate::invariant::Invariant;
use crate::invariant::Verdict::{self, Failed, Inconclusive, KnownFailure, Passed};

fn broken(history: History) -> History {
    history.then(json!({"broken": {"reason": "etcd died"}}))
}

fn waiving(history: History, list: &str, invariant: &str, volume: Option<&str>) -> History {
    let waiver = json!({"invariant": invariant, "volume": volume, "why": "URL"});
    history.with(list, json!([waiver]))
}

#[rstest]
fn a_healthy_history_passes(#[values(running(), plugged(), unplugged())] history: History) {
    let judgement = history.end().judgement();
    assert_eq!((judgement.verdict, judgement.reason), (Passed, None));
    assert!(judgement.not_checked.contains_key(&Invariant::CsiOrder));
}

#[test]
fn a_violation_names_the_step_that_was_running_when_it_happened() {
    let history = plugged().step(8).gone("pod", "hp-1").step(9);
    let history = history.snapshot(json!([])).successor().end();
    let violation = history.judgement().violations.remove(0);
    assert_eq!(violation.line, 8);
    assert_eq!(violation.volume.unwrap(), "a");
}

#[test]
fn a_fault_that_lasts_is_reported_only_a_few_times() {
    let count = |message: fn(usize) -> String| {
        let history = (0..50).fold(running(), |it, n| it.sync_failed(&message(n)));
        history.end().judgement().violations.len()
    };
    assert_eq!(count(|_| "again".to_owned()), 1);
    assert_eq!(count(|n| format!("attempt {n}")), 8);
}

#[rstest]
#[case("no-sync-failed", None, "volume a is busy", true)]
#[case("no-sync-failed", Some("a"), "volume a is busy", true)]
#[case("no-sync-failed", Some("b"), "volume a is busy", false)]
#[case("no-sync-failed", Some("a"), "volume a and volume b are busy", false)]
#[case("no-sync-failed", Some("a"), "a disk is busy", false)]
#[case("no-orphans", None, "volume a is busy", false)]
fn a_waiver_covers_only_its_invariant_and_its_volume(
    #[case] invariant: &str,
    #[case] volume: Option<&str>,
    #[case] message: &str,
    #[case] covers: bool,
    #[values(("allow", Passed), ("knownFailures", KnownFailure))] waived: (&str, Verdict),
) {
    let history = waiving(running().sync_failed(message), waived.0, invariant, volume);
    let expected = if covers { waived.1 } else { Failed };
    assert_eq!(history.end().judgement().verdict, expected);
}

#[test]
fn a_known_failure_hides_no_other() {
    let history = unplugged().sync_failed("no").attachment().end();
    let judgement = waiving(history, "knownFailures", "no-sync-failed", None).judgement();
    let known = Vec::from_iter(judgement.violations.iter().map(|it| it.known.as_deref()));
    assert_eq!(judgement.verdict, Failed);
    assert_eq!(known, [Some("URL"), None]);
}

#[test]
fn a_known_failure_that_does_not_show_is_pointed_out() {
    let judgement = waiving(running().end(), "knownFailures", "converges", None).judgement();
    assert_eq!(judgement.verdict, Passed);
    let reason = judgement.reason.unwrap();
    assert_eq!(reason, "the known failure URL did not show");
}

#[rstest]
#[case::nothing_else(broken(running()), Inconclusive)]
#[case::a_violation_before(broken(running().sync_failed("no")), Failed)]
#[case::a_violation_after(broken(running()).sync_failed("no"), Inconclusive)]
#[case::a_known_failure(
    waiving(
        broken(running().sync_failed("no")),
        "knownFailures",
        "no-sync-failed",
        None
    ),
    Inconclusive
)]
fn nothing_after_a_broken_environment_is_evidence(
    #[case] history: History,
    #[case] verdict: Verdict,
) {
    let judgement = history.end().judgement();
    assert_eq!(judgement.verdict, verdict);
    assert_eq!(judgement.reason.unwrap(), "etcd died");
}

#[rstest]
#[case::no_rest(running().clean_up().cleaned())]
#[case::no_clean_up(running().rest().then(json!({"end": {}})))]
fn a_trial_that_skips_a_check_for_orphans_is_inconclusive(#[case] history: History) {
    assert_eq!(history.judgement().verdict, Inconclusive);
}

#[test]
fn a_trial_that_cannot_check_for_orphans_is_inconclusive() {
    let history = running().with("notChecked", json!({"no-orphans": "no probe"}));
    let judgement = history.end().judgement();
    assert_eq!(judgement.verdict, Inconclusive);
    let reason = judgement.reason.unwrap();
    assert_eq!(reason, "no-orphans was not checked: no probe");
}

#[test]
fn a_wait_that_is_allowed_to_run_out_does_not_pass_for_the_steps_after_it() {
    let unmet = json!({"unmet": {"line": 7, "expected": "e", "seen": "s", "volume": null}});
    let allowed = waiving(running(), "allow", "converges", None).then(unmet);
    assert_eq!(allowed.clone().end().judgement().verdict, Passed);
    let history = allowed.then(json!({"skipped": {"line": 8}}));
    assert_eq!(history.end().judgement().verdict, Inconclusive);
}

#[test]
fn a_known_failure_of_another_invariant_does_not_excuse_steps_that_were_not_taken() {
    let unmet = json!({"unmet": {"line": 7, "expected": "e", "seen": "s", "volume": null}});
    let history = running().sync_failed("no").then(unmet);
    let history = history.then(json!({"skipped": {"line": 8}})).end();
    let history = waiving(history, "allow", "converges", None);
    let judgement = waiving(history, "knownFailures", "no-sync-failed", None).judgement();
    assert_eq!(judgement.verdict, Inconclusive);
}

#[test]
fn a_known_failure_that_lasts_leaves_room_for_a_new_one() {
    let history = (0..50).fold(running(), |it, n| it.sync_failed(&format!("old {n}")));
    let known = json!([{"invariant": "no-sync-failed", "kinds": ["failure-event"], "why": "URL"}]);
    let history = history.with("knownFailures", known);
    assert_eq!(history.clone().end().judgement().verdict, KnownFailure);
    let vm = json!({"phase": "Running", "wants": {}, "entries": {}, "unsynchronized": "new"});
    let history = history.object("vm", "vm", vm).no_entry();
    assert_eq!(history.end().judgement().verdict, Failed);
}

#[rstest]
#[case("failure-event", Passed)]
#[case("out-of-sync", Failed)]
fn an_allowance_with_a_kind_covers_no_other(#[case] kind: &str, #[case] verdict: Verdict) {
    let allow = json!([{"invariant": "no-sync-failed", "kinds": [kind], "why": "it is asked for"}]);
    let history = running().sync_failed("no").with("allow", allow);
    assert_eq!(history.end().judgement().verdict, verdict);
}

#[test]
fn a_violation_is_known_before_the_trial_ends() {
    assert_eq!(running().sync_failed("no").judge().violations().len(), 1);
}

#[test]
fn a_doubt_makes_the_trial_inconclusive_and_says_nothing_of_known_failures() {
    let history = running().then(json!({"doubt": {"reason": "too late"}}));
    let judgement = waiving(history.end(), "knownFailures", "converges", None).judgement();
    assert_eq!(
        (judgement.verdict, judgement.unshown),
        (Inconclusive, vec![])
    );
    assert_eq!(judgement.reason.unwrap(), "too late");
}

#[test]
fn a_known_failure_that_shows_is_not_pointed_out() {
    let history = running().sync_failed("no").end();
    let judgement = waiving(history, "knownFailures", "no-sync-failed", None).judgement();
    assert_eq!((judgement.verdict, judgement.reason), (KnownFailure, None));
}

#[rstest::rstest]
#[case(&["FailedCreatePodSandBox"], "Pending", Verdict::Inconclusive)]
#[case(&["FailedCreatePodSandBox"], "Running", Verdict::Failed)]
#[case(&["FailedCreatePodSandBox", "FailedMount"], "Pending", Verdict::Failed)]
fn a_wait_for_a_pod_that_the_runtime_cannot_start_is_no_failure(
    #[case] reasons: &[&str],
    #[case] phase: &str,
    #[case] verdict: Verdict,
) {
    let warn = |history: History, reason: &&str| {
        let event = json!({"kind": "Pod", "name": "hp-1", "warning": true, "reason": reason, "message": "no"});
        history.then(json!({"apiEvent": event}))
    };
    let history = reasons
        .iter()
        .fold(running().plug().holder("hp-1", phase), warn);
    let unmet = json!({"line": 1, "expected": "a", "seen": "none", "volume": "a"});
    assert_eq!(
        history.then(json!({"unmet": unmet})).judgement().verdict,
        verdict
    );
}

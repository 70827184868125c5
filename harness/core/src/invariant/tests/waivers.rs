//! Where waivers and built-in excuses end.

use rstest::rstest;
use serde_json::{Value as Json, json};

use super::builder::*;
use crate::invariant::Verdict::{self, Failed, Passed};
use crate::report::Outcome;

fn failed() -> Json {
    json!({"failed": {"error": "EIO"}})
}

#[rstest]
#[case::one_outage(|it: History| it.io(failed()).io(failed()).wrote(2).end(), "recovery", Passed)]
#[case::two_outages(|it: History| it.io(failed()).wrote(2).io(failed()).wrote(3).end(), "recovery", Failed)]
#[case::two_before_rest(|it: History| it.io(failed()).wrote(2).io(failed()).wrote(3).end(), "rest", Passed)]
#[case::after_rest(|it: History| it.rest().stop().io(failed()).clean_up().cleaned(), "rest", Failed)]
#[case::to_the_end(|it: History| it.rest().stop().io(failed()).clean_up().cleaned(), "end", Passed)]
#[case::another_kind(|it: History| it.io(json!({"foreign": {"found": "x"}})).wrote(2).end(), "end", Failed)]
fn an_allowance_lasts_until_its_end(
    #[case] then: fn(History) -> History,
    #[case] until: &str,
    #[case] verdict: Verdict,
) {
    let allow = json!([{"invariant": "data-intact", "kind": "io-error", "volume": "a", "until": until, "why": "w"}]);
    let judgement = then(plugged().with("allow", allow)).judgement();
    assert_eq!(judgement.verdict, verdict, "{judgement:#?}");
    let is_noted = judgement
        .notes
        .contains("data-intact / io-error was allowed: w");
    assert!(is_noted || verdict == Failed);
}

#[test]
fn the_kinds_of_one_allowance_all_end_at_the_recovery() {
    let allow = |kind| json!({"invariant": "data-intact", "kind": kind, "volume": "a", "until": "recovery", "why": "w"});
    let history = plugged().with("allow", json!([allow("io-error"), allow("wrong-disk")]));
    let recovered = history.io(failed()).wrote(2);
    let history = recovered.io(json!({"foreign": {"found": "x"}})).wrote(3);
    assert_eq!(history.end().judgement().verdict, Failed);
}

#[rstest]
#[case(false, Failed)]
#[case(true, Passed)]
fn strictness_fails_a_known_failure_that_did_not_show_unless_it_need_not(
    #[case] sometimes: bool,
    #[case] verdict: Verdict,
) {
    let known = json!([{"invariant": "converges", "sometimes": sometimes, "why": "URL"}]);
    let judgement = running().end().with("knownFailures", known).judgement();
    let outcome = Outcome::new("t", "", judgement, Default::default());
    assert_eq!(
        (outcome.verdict, outcome.without_known_failures().verdict),
        (Passed, verdict)
    );
}

#[test]
fn a_busy_disk_excuses_no_failure_once_it_is_released_and_plugged_again() {
    let damage =
        json!({"gate": "g", "vm": "vm", "disk": {"name": "a", "volume": "a"}, "harm": "busy"});
    let released = plugged().then(json!({"damage": damage})).unplug();
    let released = released.then(json!({"released": {"gate": "g"}}));
    let count = |it: History| {
        it.sync_failed("volume a is busy")
            .judgement()
            .violations
            .len()
    };
    assert_eq!((count(released.clone()), count(released.plug())), (0, 1));
}

//! Where waivers and built-in excuses end.

use rstest::rstest;
use serde_json::{Value as Json, json};

use super::builder::*;
use super::calls::{PUBLISH, UNPUBLISH};
use crate::invariant::Invariant::{Converges, DataIntact};
use crate::invariant::Verdict::{self, Failed, Passed};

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
    let allow = json!([{"invariant": "data-intact", "kinds": ["io-error"], "volume": "a", "until": until, "why": "w"}]);
    let judgement = then(plugged().with("allow", allow)).judgement();
    assert_eq!(judgement.verdict, verdict, "{judgement:#?}");
    let is_noted = judgement
        .notes
        .contains("data-intact / io-error was allowed: w");
    assert!(is_noted || verdict == Failed);
}

#[test]
fn the_kinds_of_one_allowance_all_end_at_the_recovery() {
    let kinds = ["io-error", "wrong-disk"];
    let allow = json!({"invariant": "data-intact", "kinds": kinds, "volume": "a", "until": "recovery", "why": "w"});
    let history = plugged().with("allow", json!([allow]));
    let recovered = history.io(failed()).wrote(2);
    let history = recovered.io(json!({"foreign": {"found": "x"}})).wrote(3);
    assert_eq!(history.end().judgement().verdict, Failed);
}

#[rstest]
#[case("steps", Failed)]
#[case("rest", Passed)]
fn an_allowance_for_the_steps_does_not_cover_the_state_at_rest(
    #[case] until: &str,
    #[case] verdict: Verdict,
) {
    let allow = json!([{"invariant": "converges", "until": until, "why": "w"}]);
    let unmet = json!({"unmet": {"line": 2, "expected": "a", "seen": "nothing", "volume": "a"}});
    let late = running().with("allow", allow).plug().then(unmet);
    assert_eq!(late.clone().end().judgement().verdict, verdict);
    let in_the_end = late
        .mount("hp-1")
        .read(&[])
        .wrote(1)
        .wanted(entry("Ready", "hp-1"));
    in_the_end.end().assert_passes();
}

#[rstest]
#[case(false, &["URL"])]
#[case(true, &[])]
fn a_known_failure_that_did_not_show_is_reported_unless_it_need_not(
    #[case] sometimes: bool,
    #[case] unshown: &[&str],
) {
    let known = json!([{"invariant": "converges", "sometimes": sometimes, "why": "URL"}]);
    let judgement = running().end().with("knownFailures", known).judgement();
    assert_eq!(judgement.verdict, Passed);
    assert_eq!(judgement.unshown, unshown);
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

#[rstest]
#[case::published(plugged(), true)]
#[case::during_another_volume_s_call(plugged().asked("x", PUBLISH, json!({"volume": "b"})), true)]
#[case::during_its_own_call(plugged().asked("x", UNPUBLISH, json!({})), false)]
#[case::unpublished(plugged().done(UNPUBLISH), false)]
#[case::not_ready(plugged().wanted(entry("Bound", "hp-1")), false)]
fn a_write_is_a_recovery_only_if_the_disk_is_there_to_stay(
    #[case] history: History,
    #[case] recovers: bool,
) {
    let allow =
        json!([{"invariant": "data-intact", "volume": "a", "until": "recovery", "why": "w"}]);
    let history = history.with_gates().with("allow", allow);
    let again = history.io(failed()).wrote(2).io(failed());
    assert_eq!(again.kinds(DataIntact).len(), usize::from(recovers));
}

#[rstest]
#[case("p", true)]
#[case("other", false)]
fn a_waiver_for_one_pod_covers_no_other(#[case] pod: &str, #[case] covers: bool) {
    let allow = json!([{"invariant": "converges", "pod": pod, "why": "w"}]);
    let history = running().with("allow", allow).plain_pod("Pending");
    assert_eq!(history.unmet(1, None).kinds(Converges).is_empty(), covers);
}

//! Gates that never fire, and what `damage` excuses.

use rstest::rstest;
use serde_json::json;

use super::builder::{History, plugged, running};
use crate::invariant::Invariant::{DataIntact, NoSyncFailed, StaysAttached};
use crate::invariant::Kind::FailureEvent;
use crate::invariant::Verdict::{Failed, Inconclusive};

impl History {
    fn armed(self) -> Self {
        let gate = json!({"name": "g", "point": "scheduling", "effect": "hold", "first": 1});
        self.then(json!({"armed": gate}))
    }

    pub fn hit(self) -> Self {
        self.then(json!({"hit": {"gate": "g", "what": "a call"}}))
    }

    fn damaging(self, disk: &str, harm: &str) -> Self {
        let disk = json!({"name": disk, "volume": disk});
        self.then(json!({"damage": {"gate": "g", "vm": "vm", "disk": disk, "harm": harm}}))
    }

    fn io_error(self) -> Self {
        self.io(json!({"failed": {"error": "ENOENT"}}))
    }
}

#[rstest]
#[case::never(running().armed())]
#[case::only_before_it_was_armed_again(running().armed().hit().armed())]
#[case::only_after_it_was_armed_again(running().armed().armed().hit())]
#[case::damage(running().damaging("a", "busy"))]
fn a_gate_that_never_fired_makes_the_trial_inconclusive(#[case] history: History) {
    let judgement = history.end().judgement();
    assert_eq!(judgement.verdict, Inconclusive);
    assert_eq!(judgement.reason.unwrap(), "gate `g` never fired");
}

#[test]
fn a_gate_that_fired_leaves_no_doubt() {
    running().armed().hit().end().assert_passes();
}

#[test]
fn a_violation_outranks_a_gate_that_never_fired() {
    let history = running().armed().sync_failed("no").end();
    assert_eq!(history.judgement().verdict, Failed);
}

#[test]
fn an_injected_error_may_be_reported() {
    let history = running().armed().hit().sync_failed("injected by plugfest");
    history.end().assert_passes();
}

#[test]
fn a_removed_target_excuses_errors_until_the_disk_is_opened_again() {
    // A read during the damage may have come before it.
    let damaged = plugged().damaging("a", "removed").read(&[1]).hit();
    let healed = damaged.io_error().read(&[1]).wrote(2);
    healed.clone().end().assert_passes();
    let history = healed.io_error().wrote(3);
    history.end().assert_breaks(DataIntact, "ENOENT");
}

#[rstest]
#[case("b", "removed")]
#[case("a", "busy")]
fn other_damage_excuses_no_io_error(#[case] disk: &str, #[case] harm: &str) {
    let history = plugged().damaging(disk, harm).hit().io_error();
    let history = history.read(&[1]).wrote(2);
    history.end().assert_breaks(DataIntact, "ENOENT");
}

#[test]
fn a_removed_target_excuses_neither_a_lost_write_nor_a_close() {
    let damaged = || plugged().damaging("a", "removed").hit();
    let lost = damaged().read(&[]).wrote(2);
    lost.end().assert_breaks(DataIntact, "lost write 1");
    let closed = damaged().closed().read(&[1]).wrote(2);
    closed.end().assert_breaks(StaysAttached, "still wanted it");
}

#[rstest]
#[case("volume a is busy")]
#[case("failed unlinking /pods/1/hotplug-disks/a: device or resource busy")]
fn a_busy_target_excuses_the_error_that_reports_it(#[case] message: &str) {
    let history = plugged().damaging("a", "busy").hit();
    let history = history.sync_failed(message);
    history.end().assert_passes();
}

#[rstest]
#[case("busy", "volume b is busy")]
#[case("busy", "volume a and volume b are busy")]
#[case("busy", "something is busy")]
#[case("removed", "volume a is missing")]
fn damage_excuses_no_other_sync_failure(#[case] harm: &str, #[case] message: &str) {
    let history = plugged().damaging("a", harm).hit().sync_failed(message);
    history.end().assert_breaks(NoSyncFailed, message);
}

#[test]
fn a_busy_target_excuses_errors_past_a_replug_but_not_past_rest() {
    let busy = plugged().damaging("a", "busy").hit().unplug().plug();
    let kinds = |it: History| it.sync_failed("volume a is busy").kinds(NoSyncFailed);
    assert_eq!(kinds(busy.clone()), []);
    assert_eq!(kinds(busy.rest()), [FailureEvent]);
}

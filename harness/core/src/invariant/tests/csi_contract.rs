//! `csi-contract`.

use rstest::rstest;
use serde_json::{Value as Json, json};

use super::builder::{HANDLE, History};
use super::calls::{ATTACH, CREATE, DELETE, DETACH, PUBLISH, STAGE, UNPUBLISH, UNSTAGE, after};
use crate::invariant::Invariant::{CsiContract, CsiOrder};
use crate::invariant::Kind::{self, NotIdempotent, WrongAtPath};

const LIFE: [&str; 8] = [
    CREATE, ATTACH, STAGE, PUBLISH, UNPUBLISH, UNSTAGE, DETACH, DELETE,
];

/// The volume's life up to this call, which gets this answer.
fn answering(method: &str, answer: Json) -> History {
    let earlier = LIFE.split(|it| *it == method).next().unwrap();
    after(earlier).exchange(method, json!({}), answer)
}

#[rstest]
fn a_call_may_fail_but_not_once_it_has_succeeded(#[values(0, 1, 2, 3, 4, 5, 6, 7)] index: usize) {
    let (method, before) = (LIFE[index], after(&LIFE[..index]));
    before.clone().refused(method, "Internal").assert_clean();
    let repeated = before.done(method).refused(method, "Internal");
    repeated.assert_finds(CsiContract, "must be idempotent");
}

#[rstest]
fn a_repeat_may_end_with_an_uncertain_code(
    #[values("Cancelled", "DeadlineExceeded", "Unavailable", "Aborted")] code: &str,
) {
    after(&[ATTACH]).refused(ATTACH, code).assert_clean();
}

#[test]
fn a_driver_that_was_killed_has_not_answered() {
    let cut = json!({"code": "Unknown", "cutOff": true});
    let history = after(&[ATTACH]).exchange(ATTACH, json!({}), cut);
    history.assert_clean();
}

#[test]
fn a_call_after_a_failure_may_have_work_to_do() {
    let history = after(&[ATTACH]).refused(DETACH, "Internal");
    history.refused(ATTACH, "Internal").assert_clean();
}

/// This call fails at a second target.
fn failing_elsewhere(history: History, method: &str) -> History {
    let failure = json!({"code": "Internal", "message": "no"});
    history.exchange(method, json!({"path": "/2"}), failure)
}

#[test]
fn a_success_elsewhere_does_not_settle_a_failed_call() {
    let history = failing_elsewhere(after(&[ATTACH, STAGE]), PUBLISH);
    failing_elsewhere(history.done(PUBLISH), UNPUBLISH).assert_clean();
}

#[test]
fn a_failure_elsewhere_does_not_excuse_a_repeat() {
    let history = failing_elsewhere(after(&[ATTACH, STAGE]), PUBLISH);
    let history = history.refused(STAGE, "Internal");
    history.assert_finds(CsiContract, "must be idempotent");
}

#[rstest]
#[case("backend", 0)]
#[case("csi-controller", 1)]
fn only_the_loss_of_its_backend_excuses_a_repeat(#[case] component: &str, #[case] found: usize) {
    let restart = json!({"intent": {"restart": {"component": component, "node": 1}}});
    let history = after(&[ATTACH]).then(restart).refused(ATTACH, "Internal");
    assert_eq!(history.judgement().violations.len(), found);
}

#[rstest]
#[case(false, true, &[STAGE, PUBLISH, UNPUBLISH, UNSTAGE])]
#[case(true, false, &[ATTACH, PUBLISH, UNPUBLISH, DETACH])]
#[case(false, false, &[PUBLISH, UNPUBLISH])]
fn a_driver_with_fewer_calls_is_held_to_those_that_it_has(
    #[case] attaches: bool,
    #[case] stages: bool,
    #[case] life: &[&str],
) {
    let mut history = after(&[]).with("driver", json!({"attaches": attaches, "stages": stages}));
    for method in life {
        history = history.done(method);
        let repeated = history.clone().refused(method, "Internal");
        repeated.assert_finds(CsiContract, "must be idempotent");
    }
    history.assert_clean();
}

#[test]
fn repeats_that_overlap_may_both_fail() {
    let failure = json!({"code": "Internal", "message": "no"});
    let history = after(&[ATTACH]).asked("first", ATTACH, json!({}));
    let history = history.refused(ATTACH, "Internal");
    history.replied("first", failure).assert_clean();
}

#[rstest]
fn a_deleted_volume_may_be_unknown(#[values(UNPUBLISH, UNSTAGE, DETACH)] method: &str) {
    after(&LIFE).refused(method, "NotFound").assert_clean();
}

#[test]
fn a_driver_is_not_blamed_for_a_call_out_of_order() {
    let history = after(&[ATTACH, STAGE, DETACH]).refused(STAGE, "FailedPrecondition");
    let violations = history.judgement().violations;
    assert!(!violations.is_empty() && violations.iter().all(|it| it.invariant == CsiOrder));
}

#[rstest]
#[case(STAGE, json!({"code": "Unimplemented", "message": "no"}), "capabilities promise")]
#[case(STAGE, json!({"code": "Internal"}), "with no message")]
#[case(CREATE, json!({}), "with no volume id")]
#[case(CREATE, json!({"handle": "x".repeat(129)}), "more than 128 bytes")]
#[case(PUBLISH, json!({"atPath": "nothing"}), "left nothing")]
#[case(UNPUBLISH, json!({"atPath": "mount"}), "left a mount")]
#[case(UNPUBLISH, json!({"atPath": "device"}), "left a device")]
#[case(UNPUBLISH, json!({"atPath": "plain"}), "left a file or directory")]
#[case(UNSTAGE, json!({"atPath": "mount"}), "left a mount")]
fn these_answers_are_ruled_out(#[case] method: &str, #[case] answer: Json, #[case] words: &str) {
    answering(method, answer).assert_finds(CsiContract, words);
}

#[rstest]
#[case(CREATE, json!({"handle": "x".repeat(128)}))]
#[case(PUBLISH, json!({"atPath": "mount"}))]
#[case(PUBLISH, json!({"atPath": "device"}))]
#[case(UNPUBLISH, json!({"atPath": "nothing"}))]
#[case(UNSTAGE, json!({"atPath": "plain"}))]
fn these_answers_are_allowed(#[case] method: &str, #[case] answer: Json) {
    answering(method, answer).assert_clean();
}

#[test]
fn a_driver_need_not_remove_a_target_that_it_did_not_make() {
    let left = json!({"atPath": "plain"});
    let by_an_old_kubelet = answering(UNPUBLISH, left.clone()).with("kubernetes", json!("1.19.0"));
    by_an_old_kubelet.assert_clean();
    let never_published = after(&[ATTACH, STAGE]).exchange(UNPUBLISH, json!({}), left);
    never_published.assert_clean();
}

#[rstest]
#[case("pvc-a-uid", "another", "a second volume")]
#[case("pvc-b-uid", HANDLE, "the id of another volume")]
fn a_name_and_an_id_belong_together_until_the_volume_is_deleted(
    #[case] name: &str,
    #[case] handle: &str,
    #[case] words: &str,
) {
    let create =
        |calls| after(calls).exchange(CREATE, json!({"volume": name}), json!({"handle": handle}));
    create(&[CREATE]).assert_finds(CsiContract, words);
    create(&[CREATE, DELETE]).assert_clean();
}

#[rstest]
#[case("1.19.16", &[])]
#[case("1.20.0", &[WrongAtPath])]
fn the_target_is_the_driver_s_to_remove_from_1_20(
    #[case] release: &str,
    #[case] expected: &[Kind],
) {
    let history =
        answering(UNPUBLISH, json!({"atPath": "plain"})).with("kubernetes", json!(release));
    assert_eq!(history.kinds(CsiContract), expected);
}

#[rstest]
#[case::while_it_is_down(after(&[ATTACH]).crash("backend"), &[])]
#[case::after_its_restart(after(&[ATTACH]).restart("backend"), &[NotIdempotent])]
fn a_success_ends_the_excuse_of_a_lost_backend(
    #[case] history: History,
    #[case] expected: &[Kind],
) {
    let history = history.done(ATTACH).refused(ATTACH, "Internal");
    assert_eq!(history.kinds(CsiContract), expected);
}

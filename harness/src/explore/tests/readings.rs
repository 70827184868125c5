use rstest::rstest;

use super::*;
use crate::error::Exit;
use crate::explore::findings::Findings;
use crate::explore::run::Status;
use crate::explore::summary::{PointCounts, Summary, Tally};
use crate::invariant::Invariant::{Converges, DataIntact, NoOrphans};
use crate::invariant::Kind;
use crate::invariant::known_bugs::{self, Origin};

fn end() -> Json {
    json!({"end": {}})
}

fn failed(case: &Case, violations: Vec<Violation>, events: &[Json]) -> Run {
    run(case, Verdict::Failed, violations, &history(events.to_vec()))
}

/// The wait in line 7 runs out, after `before`.
fn timed_out(case: &Case, before: Json) -> Status {
    let violations = vec![violation(Converges, 7, 1, "expected it, but no")];
    failed(case, violations, &[before, unmet(7), end()]).status
}

#[test]
fn a_time_out_is_a_finding_only_if_the_wait_was_owed_or_its_author_says_so() {
    let fair = ["restart: controller", "plug: a"];
    let unfair = ["crash: controller", "plug: a"];
    assert_eq!(timed_out(&made_up(&fair), step(7)), Status::Failed);
    assert_eq!(timed_out(&made_up(&unfair), step(7)), Status::OffCourse);
    assert_eq!(timed_out(&written(&unfair), step(7)), Status::Failed);
    let doubt = json!({"doubt": {"reason": ""}});
    assert_eq!(timed_out(&made_up(&fair), doubt), Status::OffCourse);
}

#[test]
fn a_known_failure_does_not_make_a_run_that_went_off_course_count() {
    let known = Violation {
        known: Some("URL".to_owned()),
        ..violation(NoOrphans, 6, 0, "")
    };
    let violations = vec![known, violation(Converges, 7, 1, "expected it, but no")];
    let case = made_up(&["crash: controller", "plug: a"]);
    let run = failed(&case, violations, &[step(7), unmet(7), end()]);
    assert_eq!(run.status, Status::OffCourse);
}

#[test]
fn a_clean_up_that_never_ends_is_a_finding_even_off_course() {
    let events = [json!({"skipped": {"line": 7}}), unmet(0), end()];
    let mut case = made_up(&["plug: a"]);
    case.waits.early_rest = crate::explore::waits::WaitExpectation::Hindered;
    let violations = vec![violation(Converges, 0, 1, "expected the clean-up")];
    assert_eq!(failed(&case, violations, &events).status, Status::Failed);
}

#[test]
fn any_other_violation_is_a_finding_however_the_run_went() {
    let events = ["doubt", "broken"].map(|it| json!({it: {"reason": ""}}));
    let case = made_up(&["crash: controller", "plug: a"]);
    let run = failed(&case, vec![violation(DataIntact, 7, 0, "")], &events);
    assert_eq!(run.status, Status::Failed);
}

fn undecided(case: Case, events: &[Json]) -> Status {
    let history = history(events.to_vec());
    run(&case, Verdict::Inconclusive, Vec::new(), &history).status
}

#[rstest]
#[case(&[end()], Status::OffCourse)]
#[case(&[json!({"broken": {"reason": ""}})], Status::Inconclusive)]
#[case(&[step(6)], Status::Inconclusive)]
#[case(&[json!({"doubt": {"reason": "", "starved": true}}), end()], Status::Inconclusive)]
fn a_gate_that_never_fired_is_told_from_an_environment_that_broke(
    #[case] events: &[Json],
    #[case] status: Status,
) {
    assert_eq!(undecided(made_up(&["plug: a"]), events), status);
}

#[test]
fn a_written_scenario_whose_own_gate_never_fired_has_no_verdict() {
    let status = undecided(written(&["plug: a"]), &[end()]);
    assert_eq!(status, Status::Inconclusive);
}

#[test]
fn every_known_failure_of_kubernetes_in_the_suite_has_a_rule() {
    let plans = scenario::load(&[]).unwrap();
    let failures = plans.iter().flat_map(|it| &it.known_failures);
    let urls = failures.map(|it| &it.waiver.why);
    for url in urls.filter(|it| it.contains("/kubernetes/kubernetes/")) {
        assert!(known_bugs::of(&[Origin::Kubernetes]).contains(url), "{url}");
    }
}

#[test]
fn failures_with_one_cause_become_one_valid_file_of_the_smallest() {
    let mut findings = Findings::default();
    let mut add = |number, steps: &[&str], kind: Kind, message: &str| {
        let mut violation = violation(NoOrphans, 6, 0, message);
        violation.cause = Some(kind.into());
        let run = failed(&made_up(steps), vec![violation], &[end()]);
        findings.add(run, number, |_| true);
    };
    let left = |volume, node| format!("volume {volume} is still attached on node-{node}");
    add(
        1,
        &["plug: b", "unplug: b"],
        Kind::AttachLeft,
        &left("b", 2),
    );
    add(2, &["plug: a"], Kind::AttachLeft, &left("a", 1));
    let hostile = "pod p-1 is still there\n\u{1b}steps: []";
    add(3, &["plug: b"], Kind::PodLeft, hostile);
    let seen = Vec::from_iter(findings.new.iter().map(|it| it.seen));
    assert_eq!(seen, [2, 1]);
    findings.new[0].reproduced = (2, 3);
    insta::assert_snapshot!(findings.new[0].text(Some("1.34.3")), @r"
    version: 1
    description: At rest and after clean-up, nothing is left that nobody wants.
    modes: [block]
    volumes: {a: {}, b: {}}
    steps:
      - plug: a

    # It broke no-orphans / attach-left at line 6: volume a is still attached on node-1
    # Found by test on Kubernetes 1.34.3.
    # It reproduced in 2 of 3 runs.
    ");
    let hostile = findings.new[1].text(None);
    assert!(scenario::compile("found", String::new(), hostile.as_bytes()).is_ok());
    let summary = Summary::new(Tally::default(), &findings);
    assert_eq!(summary.exit(), Exit::Failed);
}

#[rstest]
#[case(&[Status::Passed, Status::OffCourse, Status::Skipped], None, Exit::Passed)]
#[case(&[Status::KnownFailure], Some(1), Exit::Passed)]
#[case(&[Status::Passed, Status::OffCourse], Some(0), Exit::Inconclusive)]
#[case(&[Status::Passed, Status::Inconclusive], None, Exit::Inconclusive)]
#[case(&[Status::OffCourse, Status::Skipped], None, Exit::Inconclusive)]
#[case(&[], None, Exit::Inconclusive)]
fn to_find_nothing_is_a_pass_only_if_something_was_tested(
    #[case] runs: &[Status],
    #[case] points_passed: Option<usize>,
    #[case] exit: Exit,
) {
    let tally = Tally {
        runs: runs.iter().map(|it| (*it, 1)).collect(),
        points: points_passed.map(|passed| PointCounts {
            fired: 1,
            passed,
            ..Default::default()
        }),
        ..Default::default()
    };
    assert_eq!(Summary::new(tally, &Findings::default()).exit(), exit);
}

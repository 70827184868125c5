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

/// The wait in line 7 runs out, after `before`.
fn timed_out(case: &Case, before: Json) -> Status {
    let unmet = json!({"unmet": {"line": 7, "expected": "", "seen": "", "volume": null}});
    let violations = vec![violation(Converges, 7, 1, "expected it, but no")];
    run(
        case,
        Verdict::Failed,
        violations,
        &history([before, unmet, end()]),
    )
    .status
}

#[test]
fn a_time_out_is_a_finding_only_if_the_wait_was_owed_or_its_author_says_so() {
    let (fair, unfair) = (
        ["restart: controller", "plug: a"],
        ["crash: controller", "plug: a"],
    );
    assert_eq!(timed_out(&made_up(&fair), step(7)), Status::Failed);
    assert_eq!(timed_out(&made_up(&unfair), step(7)), Status::OffCourse);
    assert_eq!(timed_out(&written(&unfair), step(7)), Status::Failed);
    assert_eq!(
        timed_out(&made_up(&fair), json!({"doubt": {"reason": ""}})),
        Status::OffCourse
    );
}

#[test]
fn a_known_failure_does_not_make_a_run_that_went_off_course_count() {
    let unmet = json!({"unmet": {"line": 7, "expected": "", "seen": "", "volume": null}});
    let known = Violation {
        known: Some("URL".to_owned()),
        ..violation(NoOrphans, 6, 0, "")
    };
    let violations = vec![known, violation(Converges, 7, 1, "expected it, but no")];
    let case = made_up(&["crash: controller", "plug: a"]);
    let run = run(
        &case,
        Verdict::Failed,
        violations,
        &history([step(7), unmet, end()]),
    );
    assert_eq!(run.status, Status::OffCourse);
}

#[test]
fn a_clean_up_that_never_ends_is_a_finding_even_off_course() {
    let unmet = json!({"unmet": {"line": 0, "expected": "", "seen": "", "volume": null}});
    let history = history([json!({"skipped": {"line": 7}}), unmet, end()]);
    let mut case = made_up(&["plug: a"]);
    case.waits.early_rest = crate::explore::waits::WaitExpectation::Hindered;
    let violations = vec![violation(Converges, 0, 1, "expected the clean-up")];
    assert_eq!(
        run(&case, Verdict::Failed, violations, &history).status,
        Status::Failed
    );
}

#[test]
fn any_other_violation_is_a_finding_however_the_run_went() {
    let broken = history([
        json!({"doubt": {"reason": ""}}),
        json!({"broken": {"reason": ""}}),
    ]);
    let case = made_up(&["crash: controller", "plug: a"]);
    let run = run(
        &case,
        Verdict::Failed,
        vec![violation(DataIntact, 7, 0, "")],
        &broken,
    );
    assert_eq!(run.status, Status::Failed);
}

#[test]
fn a_gate_that_never_fired_is_told_from_an_environment_that_broke() {
    let status = |last| {
        run(
            &made_up(&["plug: a"]),
            Verdict::Inconclusive,
            Vec::new(),
            &history([last]),
        )
        .status
    };
    assert_eq!(status(end()), Status::OffCourse);
    assert_eq!(
        status(json!({"broken": {"reason": ""}})),
        Status::Inconclusive
    );
    assert_eq!(status(step(6)), Status::Inconclusive);
    let late = history([json!({"doubt": {"reason": "", "starved": true}}), end()]);
    let late = run(
        &made_up(&["plug: a"]),
        Verdict::Inconclusive,
        Vec::new(),
        &late,
    );
    assert_eq!(late.status, Status::Inconclusive);
}

#[test]
fn a_written_scenario_whose_own_gate_never_fired_has_no_verdict() {
    let run = run(
        &written(&["plug: a"]),
        Verdict::Inconclusive,
        Vec::new(),
        &history([end()]),
    );
    assert_eq!(run.status, Status::Inconclusive);
}

#[test]
fn every_known_failure_of_kubernetes_in_the_suite_has_a_rule() {
    let plans = scenario::load(&[]).unwrap();
    let urls = plans
        .iter()
        .flat_map(|it| &it.known_failures)
        .map(|it| &it.waiver.why);
    for url in urls.filter(|it| it.contains("/kubernetes/kubernetes/")) {
        assert!(known_bugs::of(&[Origin::Kubernetes]).contains(url), "{url}");
    }
}

#[test]
fn failures_with_one_cause_become_one_valid_file_of_the_smallest() {
    let failure = |steps: &[&str], kind: Kind, message| {
        let cause = Some(kind.into());
        let violations = vec![Violation {
            cause,
            ..violation(NoOrphans, 6, 0, message)
        }];
        run(
            &made_up(steps),
            Verdict::Failed,
            violations,
            &history([end()]),
        )
    };
    let mut findings = Findings::default();
    findings.add(
        failure(
            &["plug: b", "unplug: b"],
            Kind::AttachLeft,
            "volume b is still attached on node-2",
        ),
        1,
        |_| true,
    );
    findings.add(
        failure(
            &["plug: a"],
            Kind::AttachLeft,
            "volume a is still attached on node-1",
        ),
        2,
        |_| true,
    );
    findings.add(
        failure(
            &["plug: b"],
            Kind::PodLeft,
            "pod p-1 is still there\n\u{1b}steps: []",
        ),
        3,
        |_| true,
    );
    assert_eq!(
        Vec::from_iter(findings.new.iter().map(|it| it.seen)),
        [2, 1]
    );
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
    assert_eq!(
        Summary::new(Tally::default(), &findings).exit(),
        Exit::Failed
    );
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

//! `junit.xml`.

use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::text::one_line;
use super::{Outcome, Report, Scope, Verdict, terminal};
use crate::console::harmless;
use crate::error::{Doing, Result};

pub fn render(report: &Report) -> Result<String> {
    let mut suite = TestSuite::new("plugfest");
    suite.add_test_cases(report.results.iter().map(case).chain(the_run(report)));
    suite.add_properties(
        report
            .environment
            .kubernetes
            .as_deref()
            .map(|release| ("kubernetes", release)),
    );
    let mut junit = quick_junit::Report::new("plugfest");
    junit.add_test_suite(suite).set_time(time(report.seconds));
    junit.to_string().doing("put the report into XML")
}

fn case(outcome: &Outcome) -> TestCase {
    let mut status = match outcome.verdict {
        Verdict::Passed => TestCaseStatus::success(),
        Verdict::Skipped | Verdict::KnownFailure => TestCaseStatus::skipped(),
        Verdict::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Inconclusive => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    status
        .set_message(terminal::gist(outcome))
        .set_description(terminal::details(outcome, None));
    let mut case = TestCase::new(&outcome.name, status);
    case.set_classname(outcome.name.split("::").next().unwrap_or_default())
        .set_time(time(outcome.seconds));
    case
}

/// Without it, a run that has no verdict could show as green.
fn the_run(report: &Report) -> Option<TestCase> {
    let doubts: Vec<_> = report
        .scope
        .iter()
        .flat_map(Scope::doubts)
        .cloned()
        .collect();
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status
        .set_message(one_line(doubts.first()?))
        .set_description(harmless(&doubts.join("\n")));
    let mut case = TestCase::new("the run", status);
    case.set_classname("plugfest");
    Some(case)
}

fn time(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

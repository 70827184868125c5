//! `junit.xml`.

use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::text::one_line;
use super::{Outcome, Report, Scope, Verdict, terminal};
use crate::report::harmless;

pub fn render(report: &Report) -> Result<String, quick_junit::SerializeError> {
    let mut suite = TestSuite::new("plugfest");
    suite.add_test_cases(report.results.iter().map(case).chain(the_run(report)));
    let release = report.environment.kubernetes.as_deref();
    suite.add_properties(release.map(|it| ("kubernetes", it)));
    let mut junit = quick_junit::Report::new("plugfest");
    junit.add_test_suite(suite).set_time(time(report.seconds));
    let xml = junit.to_string()?;
    Ok(without_noncharacters(&xml))
}

/// The library drops the control characters that XML 1.0 forbids, but not these two, which no
/// character reference may stand for either. Done to the whole, so that no field is missed.
fn without_noncharacters(xml: &str) -> String {
    (xml.replace('\u{fffe}', "\\u{fffe}")).replace('\u{ffff}', "\\u{ffff}")
}

fn case(outcome: &Outcome) -> TestCase {
    let mut status = match outcome.verdict {
        Verdict::Passed => TestCaseStatus::success(),
        Verdict::Skipped | Verdict::KnownFailure => TestCaseStatus::skipped(),
        Verdict::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Inconclusive => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    status
        .set_message(harmless(&terminal::gist(outcome)))
        .set_description(terminal::details(outcome, None));
    // Two names that differ in a control character must not become one.
    let name = one_line(&outcome.name).replace('\t', "\\t");
    let mut case = TestCase::new(&name, status);
    case.set_classname(name.split("::").next().unwrap_or_default())
        .set_time(time(outcome.seconds));
    case
}

/// Without it, a run that has no verdict could show as green.
fn the_run(report: &Report) -> Option<TestCase> {
    let doubts = Vec::from_iter(report.scope.iter().flat_map(Scope::doubts).cloned());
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

mod attempts;
mod conformance;
mod fuzz;
mod junit_text;
mod merge;
mod page;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::time::Duration;

use rstest::rstest;
use strum::VariantArray;

use super::*;
use crate::invariant::{Invariant, Judgement, Party, Timings, Violation};

fn outcome(
    name: &str,
    verdict: Verdict,
    reason: Option<&str>,
    violations: Vec<Violation>,
) -> Outcome {
    let judgement = Judgement {
        violations,
        ..Judgement::bare(verdict, reason.map(str::to_owned))
    };
    let history =
        (verdict != Verdict::Skipped).then(|| format!("{}/{HISTORY_FILE}", folder_of(name)));
    let time = Duration::from_millis(8100);
    Outcome {
        history,
        ..Outcome::new(name, "races/slow.yaml", judgement, time)
    }
}

fn violation(message: &str, known: Option<&str>) -> Vec<Violation> {
    vec![Violation {
        invariant: Invariant::StaysAttached,
        cause: Some(crate::kind::Kind::DetachedInUse.into()),
        line: 9,
        t: 4200,
        volume: Some("a".to_owned()),
        message: message.to_owned(),
        known: known.map(str::to_owned),
        blame: None,
    }]
}

fn report(results: Vec<Outcome>) -> Report {
    let environment = Environment {
        kubernetes: Some("1.34.3".to_owned()),
        cluster_seconds: 3.4,
        ..Default::default()
    };
    Report::new(environment, Duration::from_secs(41), results)
}

fn page_of(report: &Report, out: &Path) -> String {
    let mut page = Vec::new();
    super::page::write(&mut page, report, out).unwrap();
    String::from_utf8(page).unwrap()
}

fn save(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn one_of_each() -> Report {
    use Verdict::*;
    let mut passed = outcome("a::passes::block", Passed, None, Vec::new());
    passed.not_checked.push(Invariant::CsiOrder);
    passed.not_checked_because = [(Invariant::CsiOrder, "there is no gate".to_owned())].into();
    let hostile = violation("volume <a> was \u{1b}[2Kdetached", None);
    let known = violation("volume a was detached", Some("https://bugs.test/1"));
    let (too_small, unfired) = (Some("it needs 2 nodes"), Some("gate `g` never fired"));
    report(vec![
        passed,
        outcome("b::fails::block", Failed, None, hostile),
        outcome("c::known::block", KnownFailure, None, known),
        outcome("d::skipped::block", Skipped, too_small, Vec::new()),
        outcome("e::unsure::block", Inconclusive, unfired, Vec::new()),
    ])
}

fn verdicts(report: &Report) -> (Exit, super::conformance::Conformance) {
    (report.exit(), Statement::of(report).unwrap().verdict)
}

#[test]
fn the_terminal_shows_each_verdict_and_no_control_character() {
    let report = one_of_each();
    let lines: Vec<_> = report.results.iter().map(terminal::line).collect();
    let again = |it: &str| Some(format!("plugfest run --trial {it}"));
    let failures = terminal::failures(&report, "out".as_ref(), None, again);
    let summary = terminal::summary(&report);
    insta::assert_snapshot!(format!("{}\n{failures}\n{summary}", lines.join("\n")));
}

#[test]
fn the_files_keep_their_formats() {
    insta::assert_snapshot!("report.json", one_of_each().json().unwrap());
    insta::assert_snapshot!("junit.xml", junit::render(&one_of_each()).unwrap());
}

#[rstest]
#[case(&[Verdict::Passed, Verdict::Skipped, Verdict::KnownFailure], Exit::Passed)]
#[case(&[Verdict::Skipped, Verdict::Skipped], Exit::Inconclusive)]
#[case(&[Verdict::Passed, Verdict::Inconclusive], Exit::Inconclusive)]
#[case(&[Verdict::Inconclusive, Verdict::Failed], Exit::Failed)]
#[case(&[], Exit::Inconclusive)]
fn the_worst_verdict_gives_the_exit_status(#[case] verdicts: &[Verdict], #[case] exit: Exit) {
    let results = verdicts.iter().map(|it| outcome("t", *it, None, vec![]));
    assert_eq!(report(results.collect()).exit(), exit);
}

#[test]
fn strictness_fails_a_known_failure_and_nothing_else() {
    use Verdict::*;
    let results = one_of_each().results.into_iter();
    let verdicts = Vec::from_iter(results.map(|it| it.without_known_failures().verdict));
    assert_eq!(verdicts, [Passed, Failed, Failed, Skipped, Inconclusive]);
}

#[test]
fn no_two_trials_share_a_folder_and_none_leaves_the_results() {
    let (long, longer) = ("x".repeat(300), "x".repeat(300) + "y");
    let names = [
        "a::b", "a.b", "A::b", "a::é", "a::è", "..::..", "a/b", &long, &longer,
    ];
    let folders = BTreeSet::from_iter(names.map(|name| folder_of(name).to_lowercase()));
    assert_eq!(folders.len(), names.len());
    for it in folders {
        assert!(it.len() < 255 && !it.contains([':', '/']) && !it.starts_with('.'));
    }
}

#[test]
fn strictness_fails_a_known_failure_that_did_not_show() {
    use crate::invariant::Judgement;
    let mut judgement = Judgement::bare(Verdict::Passed, None);
    judgement.unshown.push("URL".to_owned());
    let outcome = Outcome::new("t", "", judgement, Default::default());
    assert_eq!(outcome.without_known_failures().verdict, Verdict::Failed);
}

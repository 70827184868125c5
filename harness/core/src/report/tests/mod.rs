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
        verdict,
        reason: reason.map(str::to_owned),
        violations,
        not_checked: BTreeMap::new(),
        timings: Timings::default(),
    };
    let history =
        (verdict != Verdict::Skipped).then(|| format!("{}/{HISTORY_FILE}", folder_of(name)));
    Outcome {
        history,
        ..Outcome::new(
            name,
            "races/slow.yaml",
            judgement,
            Duration::from_millis(8100),
        )
    }
}

fn violation(message: &str, known: Option<&str>) -> Vec<Violation> {
    let (volume, message, known) = (
        Some("a".to_owned()),
        message.to_owned(),
        known.map(str::to_owned),
    );
    vec![Violation {
        invariant: Invariant::StaysAttached,
        cause: Some(crate::kind::Kind::DetachedInUse.into()),
        line: 9,
        t: 4200,
        volume,
        message,
        known,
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
    let mut passed = outcome("a::passes::block", Verdict::Passed, None, Vec::new());
    passed.not_checked.push(Invariant::CsiOrder);
    passed
        .not_checked_because
        .insert(Invariant::CsiOrder, "there is no gate".to_owned());
    report(vec![
        passed,
        outcome(
            "b::fails::block",
            Verdict::Failed,
            None,
            violation("volume <a> was \u{1b}[2Kdetached", None),
        ),
        outcome(
            "c::known::block",
            Verdict::KnownFailure,
            None,
            violation("volume a was detached", Some("https://bugs.test/1")),
        ),
        outcome(
            "d::skipped::block",
            Verdict::Skipped,
            Some("it needs 2 nodes"),
            Vec::new(),
        ),
        outcome(
            "e::unsure::block",
            Verdict::Inconclusive,
            Some("gate `g` never fired"),
            Vec::new(),
        ),
    ])
}

#[test]
fn the_terminal_shows_each_verdict_and_no_control_character() {
    let report = one_of_each();
    let lines: Vec<_> = report.results.iter().map(terminal::line).collect();
    let (failures, summary) = (
        terminal::failures(&report, "out".as_ref(), None, |it| {
            Some(format!("plugfest run --trial {it}"))
        }),
        terminal::summary(&report),
    );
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
    assert_eq!(
        report(
            verdicts
                .iter()
                .map(|it| outcome("t", *it, None, Vec::new()))
                .collect()
        )
        .exit(),
        exit
    );
}

#[test]
fn strictness_fails_a_known_failure_and_nothing_else() {
    let verdicts: Vec<_> = one_of_each()
        .results
        .into_iter()
        .map(|it| it.without_known_failures().verdict)
        .collect();
    assert_eq!(
        verdicts,
        [
            Verdict::Passed,
            Verdict::Failed,
            Verdict::Failed,
            Verdict::Skipped,
            Verdict::Inconclusive
        ]
    );
}

#[test]
fn no_two_trials_share_a_folder_and_none_leaves_the_results() {
    let long = "x".repeat(300);
    let names = [
        "a::b",
        "a.b",
        "A::b",
        "a::é",
        "a::è",
        "..::..",
        "a/b",
        &long,
        &format!("{long}y"),
    ];
    let folders: std::collections::BTreeSet<_> = names
        .iter()
        .map(|name| folder_of(name).to_lowercase())
        .collect();
    assert_eq!(folders.len(), names.len());
    assert!(
        folders
            .iter()
            .all(|it| it.len() < 255 && !it.contains([':', '/']) && !it.starts_with('.'))
    );
}

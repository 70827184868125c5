//! Real histories that pass, each with one class of records taken out or changed. None may pass.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::history;
use crate::invariant::{Judge, Verdict};
use rstest::rstest;
use serde_json::{Value, json};

/// No invariant needs these. The conditions of steps read the first, and a guest that is killed reports no close.
const SPARE: [&str; 2] = ["request", "io/closed"];

fn lines_of(path: &Path) -> Vec<Value> {
    let text = std::fs::read_to_string(path).unwrap();
    text.lines().map(|it| it.parse().unwrap()).collect()
}

fn verdict(lines: impl IntoIterator<Item = Value>) -> Verdict {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        String::from_iter(lines.into_iter().map(|it| format!("{it}\n"))),
    )
    .unwrap();
    let (header, records) = history::read(file.path()).unwrap();
    let mut judge = Judge::new(header);
    records.for_each(|it| judge.see(&it));
    judge.judgement().verdict
}

/// A guest's report is in two: all reports, and those with its outcome.
fn classes_of(record: &Value) -> Vec<String> {
    let keys =
        |it: &Value| Vec::from_iter(it.as_object().into_iter().flatten().map(|it| it.0.clone()));
    let outcomes = keys(&record["io"]["report"]["outcome"]).into_iter();
    let own = keys(record).into_iter().filter(|it| it != "t");
    own.chain(outcomes.map(|it| format!("io/{it}"))).collect()
}

fn history(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/{name}.jsonl"))
}

#[rstest]
#[case("released/basics.one-disk.filesystem")]
#[case("released/driver.two-pods-one-volume.block")]
#[case("released/handover.slow-claim.block.immediate")]
#[case("released/sharing.move-to-another-node.block")]
#[case("histories/contract.lifecycle.block")]
#[case("histories/migration-and-restart")]
fn a_history_without_one_class_of_records_does_not_pass(#[case] name: &str) {
    let lines = lines_of(&history(name));
    assert_eq!(verdict(lines.clone()), Verdict::Passed);
    let classes = BTreeSet::from_iter(lines[1..].iter().flat_map(classes_of));
    let passing = classes.iter().filter(|class| {
        let kept = lines[1..]
            .iter()
            .filter(|it| !classes_of(it).contains(class));
        !SPARE.contains(&class.as_str())
            && verdict([&lines[0]].into_iter().chain(kept).cloned()) == Verdict::Passed
    });
    assert_eq!(Vec::from_iter(passing), [""; 0]);
}

fn without(keys: &'static [&str]) -> impl Fn(Value) -> Vec<Value> {
    move |it| Vec::from_iter(keys.iter().all(|key| it.get(key).is_none()).then_some(it))
}

fn only_the_marks(it: Value) -> Vec<Value> {
    let is_kept = ["version", "rest", "cleaned", "end"]
        .iter()
        .any(|key| it.get(key).is_some());
    Vec::from_iter(is_kept.then_some(it))
}

fn blind(mut it: Value) -> Vec<Value> {
    it.pointer_mut("/snapshot/things")
        .map(|it| *it = json!([]))
        .unwrap_or_default();
    vec![it]
}

fn second_launcher(it: Value) -> Vec<Value> {
    let mut twin = it.clone();
    match it["pod"]["uid"]
        .as_str()
        .filter(|_| it["pod"]["role"] == "launcher")
    {
        Some(uid) => twin["pod"]["uid"] = json!(format!("{uid}2")),
        None => return vec![it],
    }
    vec![it, twin]
}

#[rstest]
#[case::no_calls(without(&["call", "answer"]), Verdict::Inconclusive)]
#[case::no_gates(without(&["armed", "hit", "released"]), Verdict::Inconclusive)]
#[case::no_events(without(&["apiEvent"]), Verdict::Inconclusive)]
#[case::only_the_marks(only_the_marks, Verdict::Inconclusive)]
#[case::snapshots_that_see_nothing(blind, Verdict::Inconclusive)]
#[case::a_second_launcher(second_launcher, Verdict::Failed)]
fn an_edited_history_does_not_pass(
    #[case] edit: impl Fn(Value) -> Vec<Value>,
    #[case] expected: Verdict,
) {
    let lines = lines_of(&history("released/handover.slow-claim.block.immediate"));
    assert_eq!(verdict(lines.into_iter().flat_map(edit)), expected);
}

#[test]
fn a_write_between_an_unpublish_and_its_detach_does_not_end_an_allowance() {
    let lines = lines_of(&history("histories/write-after-unpublish"));
    assert_eq!(verdict(lines), Verdict::Passed);
}

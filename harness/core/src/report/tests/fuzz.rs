//! Whatever a history holds, the answer is a verdict and a page, or a message; never a panic.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::Value;

use super::*;
use crate::history;
use crate::invariant::Judge;

const RECORDED: &str = include_str!("../../../../tests/histories/one-disk.jsonl");

#[rustfmt::skip]
const VALUES: &[&str] = &[
    "0", "-1", "4294967295", "18446744073709551615", r#""""#, r#""é/::\u0000""#, "true", "false", "null", "[]", "{}",
];

/// Nothing if the file is refused.
fn verdict_on(lines: &[impl AsRef<str>]) -> Option<Verdict> {
    let out = tempfile::tempdir().unwrap();
    let path = out.path().join(folder_of("t")).join(HISTORY_FILE);
    let text = Vec::from_iter(lines.iter().map(AsRef::as_ref)).join("\n");
    save(&path, &text);
    let (header, records) = history::read(&path).ok()?;
    let mut judge = Judge::new(header);
    records.for_each(|it| judge.see(&it));
    let judged = judge.judgement();
    let outcome = outcome("t", judged.verdict, None, judged.violations).with_story(&path);
    page_of(&report(vec![outcome]), out.path());
    Some(judged.verdict)
}

fn leaves(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn only_a_wrong_value_in_its_header_gets_a_history_refused(
        changes in prop::collection::vec((any::<Index>(), select(VALUES)), 1..4),
    ) {
        let parse = |text: &str| text.parse::<Value>().unwrap();
        let whole = Value::from_iter(RECORDED.lines().map(parse));
        let mut changed = whole.clone();
        for (at, value) in changes {
            **at.get_mut(&mut leaves(&mut changed)) = parse(value);
        }
        let lines = Vec::from_iter(changed.as_array().unwrap().iter().map(Value::to_string));
        prop_assert!(verdict_on(&lines).is_some() || changed[0] != whole[0]);
    }

    #[test]
    fn records_that_are_moved_doubled_or_lost_are_judged(from: Index, to: Index, lost: Index) {
        let mut lines = Vec::from_iter(RECORDED.lines());
        let record = |at: Index| 1 + at.index(RECORDED.lines().count() - 1);
        lines.insert(record(to), lines[record(from)]);
        lines.remove(record(lost));
        prop_assert!(verdict_on(&lines).is_some());
    }
}

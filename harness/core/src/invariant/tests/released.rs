//! Histories that release 0.1.0 wrote: one for each defect, its control, and each open bug of Kubernetes'.
//!
//! `verdicts.json` is cut from that release's reports. It has no sentence, so those may be reworded.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::history;
use crate::invariant::{Judge, Judgement};
use serde_json::{Value, json};

fn pinned() -> impl Iterator<Item = (String, Value, Judgement)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released");
    let verdicts = std::fs::read(folder.join("verdicts.json")).unwrap();
    let verdicts: BTreeMap<String, Value> = serde_json::from_slice(&verdicts).unwrap();
    verdicts.into_iter().map(move |(name, verdict)| {
        let (header, records) = history::read(&folder.join(format!("{name}.jsonl"))).unwrap();
        let mut judge = Judge::new(header);
        records.for_each(|it| judge.see(&it));
        (name, verdict, judge.judgement())
    })
}

#[test]
fn each_has_the_verdict_the_violations_and_the_blame_that_it_had() {
    for (name, expected, judged) in pinned() {
        let violations = judged.violations.iter().map(|it| {
            let blame = it.blame.as_ref();
            let calls = blame.map(|it| Vec::from_iter(it.calls.iter().map(|it| it.t)));
            let party = blame.map(|it| it.party);
            json!([
                it.invariant,
                it.line,
                it.t,
                it.volume,
                it.known,
                party,
                calls
            ])
        });
        let found = json!({"verdict": judged.verdict, "violations": Value::from_iter(violations)});
        assert_eq!(found, expected, "{name}");
    }
}

#[test]
fn each_violation_keeps_its_kind_and_its_bug() {
    let lines = pinned().filter_map(|(name, _, judged)| {
        let causes = judged.violations.into_iter().map(|it| {
            let bug = it.cause.as_ref().and_then(|it| it.bug.clone());
            format!("\n  {} {}", it.title(), bug.unwrap_or_default())
        });
        let causes = BTreeSet::from_iter(causes.map(|it| it.trim_end().to_owned()));
        (!causes.is_empty()).then(|| name + &String::from_iter(causes))
    });
    insta::with_settings!({prepend_module_to_snapshot => false}, {
        insta::assert_snapshot!(Vec::from_iter(lines).join("\n"));
    });
}

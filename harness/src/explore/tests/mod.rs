mod drafts;
mod generator;
mod readings;
mod shrinking;
mod sweeps;
mod waits;

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value as Json, from_value, json};
use strum::VariantArray;

use super::case::Case;
use super::run::{History, Run};
use crate::invariant::{Invariant, Judgement, Violation};
use crate::report::{Outcome, Verdict};
use crate::scenario::{self, Component, Plan};

fn plan(head: &str, steps: &[&str]) -> Plan {
    let steps: String = steps.iter().map(|it| format!("  - {it}\n")).collect();
    let text = format!("version: 1\ndescription: d\nmodes: block\n{head}\nsteps:\n{steps}");
    let plans = scenario::compile("test", "test.yaml".into(), text.as_bytes());
    plans.unwrap_or_else(|it| panic!("{it}")).remove(0)
}

/// With the volumes a and b, and its first step in line 6.
fn written(steps: &[&str]) -> Case {
    Case::original(&plan("volumes: {a: {}, b: {}}", steps)).unwrap()
}

/// The same, but nobody vouches for it.
fn made_up(steps: &[&str]) -> Case {
    Case::new("test", written(steps).draft).unwrap()
}

fn steps_of(case: &Case) -> Vec<String> {
    let lines = Vec::from_iter(case.text().lines());
    let step = |line: &usize| lines[line - 1].trim_start_matches([' ', '-']).to_owned();
    case.steps.keys().map(step).collect()
}

fn everyone() -> BTreeSet<Component> {
    Component::VARIANTS.iter().copied().collect()
}

/// One record a millisecond, from 0.
fn history(events: impl IntoIterator<Item = Json>) -> History {
    let volume = |claim| json!({"claim": claim, "identity": claim});
    let header = json!({
        "version": 1, "trial": "test", "file": "test.yaml", "kubernetes": "1.34.3", "subject": "reference",
        "volumes": {"a": volume("a"), "b": volume("b")}, "allow": [], "knownFailures": [], "notChecked": {},
    });
    let records = (0..).zip(events).map(|(t, mut event)| {
        event["t"] = json!(t);
        from_value(event).unwrap()
    });
    (from_value(header).unwrap(), records.collect())
}

fn step(line: usize) -> Json {
    json!({"step": {"line": line, "text": ""}})
}

fn unmet(line: usize) -> Json {
    json!({"unmet": {"line": line, "expected": "", "seen": "", "volume": null}})
}

fn pv(volume: &str) -> Json {
    json!({"pv": {"name": volume, "uid": volume, "version": 1, "claim": volume, "handle": volume, "phase": "Bound"}})
}

fn call(method: &str, volume: &str, path: &str) -> [Json; 2] {
    [
        json!({"call": {"id": "1", "method": method, "volume": volume, "node": "node-1", "path": path}}),
        json!({"answer": {"id": "1", "code": "Ok"}}),
    ]
}

fn violation(invariant: Invariant, line: usize, t: u64, message: &str) -> Violation {
    let violation =
        json!({"invariant": invariant, "line": line, "t": t, "volume": "a", "message": message});
    from_value(violation).unwrap()
}

fn run(case: &Case, verdict: Verdict, violations: Vec<Violation>, history: &History) -> Run {
    let judgement = Judgement {
        violations,
        ..Judgement::bare(verdict, None)
    };
    let outcome = Outcome::new(&case.plan.name, "", judgement, Duration::ZERO);
    Run::read(case.clone(), outcome, Some(history), false)
}

//! How an exploration went, for programs and for people.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use serde::Serialize;

use super::findings::{Findings, reproduction};
use super::run::Status;
use crate::error::Exit;
use crate::invariant::{Invariant, Kind};
use crate::report::{counted, harmless};

const VERSION: u32 = 1;

/// `explore.json`. This is a stored format: fields may be added, but none may change.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    version: u32,
    #[serde(flatten)]
    tally: Tally,
    findings: Vec<Found>,
    known: Vec<Known>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub points: Option<PointCounts>,
    /// Those of the search, not of shrinking.
    pub runs: BTreeMap<Status, usize>,
    /// Of the search. A sweep's clean runs are not in it.
    pub seconds: f64,
    /// In one run or more, and why.
    pub not_checked: BTreeMap<Invariant, String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct PointCounts {
    pub total: usize,
    /// Dropped, and not in the total.
    pub equivalent: usize,
    pub run: usize,
    pub fired: usize,
    /// Of those that fired, how many ran their course with no finding.
    pub passed: usize,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    file: String,
    invariant: Invariant,
    kind: Option<Kind>,
    message: String,
    history: Option<String>,
    first_trial: String,
    first_run: usize,
    seen: usize,
    steps: usize,
    steps_before: usize,
    shrink_runs: usize,
    reproduced: usize,
    repeats: usize,
}

#[derive(Debug, Serialize)]
struct Known {
    url: String,
    seen: usize,
    history: Option<String>,
}

impl Summary {
    pub fn new(tally: Tally, findings: &Findings) -> Self {
        let found = findings.new.iter().map(|it| Found {
            file: it.file.clone(),
            invariant: it.violation.invariant,
            kind: it.violation.cause.as_ref().map(|it| it.kind),
            message: it.violation.message.clone(),
            history: it.best.outcome.history.clone(),
            first_trial: it.first.0.clone(),
            first_run: it.first.1,
            seen: it.seen,
            steps: it.best.case.steps.len(),
            steps_before: it.steps_before,
            shrink_runs: it.shrink_runs,
            reproduced: it.reproduced.0,
            repeats: it.reproduced.1,
        });
        let known = findings.known.iter().map(|(url, (seen, first))| Known {
            url: url.clone(),
            seen: *seen,
            history: first.history.clone(),
        });
        Self {
            version: VERSION,
            tally,
            findings: found.collect(),
            known: known.collect(),
        }
    }

    /// To have found nothing is a pass only where something was put to the test.
    pub fn exit(&self) -> Exit {
        let has = |status| self.tally.runs.contains_key(&status);
        let has_fired = self.tally.points.is_none_or(|it| it.passed > 0);
        match has(Status::Passed) || has(Status::KnownFailure) {
            _ if !self.findings.is_empty() => Exit::Failed,
            true if has_fired && !has(Status::Inconclusive) => Exit::Passed,
            _ => Exit::Inconclusive,
        }
    }

    pub fn text(&self, out: &Path) -> String {
        let mut text = String::new();
        let history = |it: &Option<String>| match it {
            Some(it) => format!("  history: {}\n", out.join(it).display()),
            None => String::new(),
        };
        for it in &self.known {
            let (url, runs, history) = (&it.url, counted(it.seen, "run"), history(&it.history));
            text += &format!("\nknown upstream: {url}\n  seen in {runs}\n{history}");
        }
        for it in &self.findings {
            let _ = write!(
                text,
                "\nfound {}\n  {}: {}\n{}  seen in {}, first in {}\n  {}, from {} in {} of shrinking\n  {}\n{}",
                out.join(&it.file).display(),
                it.invariant,
                it.message,
                it.kind
                    .map(|it| format!("  kind: {it}\n"))
                    .unwrap_or_default(),
                counted(it.seen, "run"),
                it.first_trial,
                counted(it.steps, "step"),
                it.steps_before,
                counted(it.shrink_runs, "run"),
                reproduction((it.reproduced, it.repeats), it.invariant),
                history(&it.history),
            );
        }
        let Tally { runs, seconds, .. } = &self.tally;
        for (invariant, why) in &self.tally.not_checked {
            let _ = write!(text, "\nnot checked: {invariant} ({why})");
        }
        if let Some(it @ PointCounts { run, fired, .. }) = self.tally.points {
            let (total, more) = (counted(it.total, "point"), it.equivalent);
            text +=
                &format!("\n{total} ({more} more dropped as equivalent): {run} run, {fired} fired");
            if run > 0 {
                let _ = write!(text, ", {:.1}s a point", seconds / run as f64);
            }
        }
        let _ = write!(text, "\n{}", counted(runs.values().sum(), "run"));
        if let Some(seed) = self.tally.seed {
            let _ = write!(text, " of seed {seed} in {seconds:.1}s");
        }
        let _ = write!(text, ": {}", counted(self.findings.len(), "finding"));
        for (status, count) in runs {
            let _ = write!(text, ", {count} {status}");
        }
        harmless(&text)
    }
}

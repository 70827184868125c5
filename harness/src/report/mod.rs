//! What a run found, for people and for programs. All of it derives from the histories.

mod folder;
mod junit;
pub mod terminal;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::folder::{HISTORY_FILE, JSON_FILE, STORAGE_LOGS, folder_of, prepare};
use crate::error::Exit;
use crate::invariant::{Invariant, Judgement, Violation};
use crate::runner::Job;

const VERSION: u32 = 1;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    Passed,
    KnownFailure,
    Skipped,
    Failed,
    Inconclusive,
}

/// `report.json`. This is a stored format: fields may be added with defaults, but none may change.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    version: u32,
    #[serde(flatten)]
    pub environment: Environment,
    pub seconds: f64,
    pub results: Vec<Outcome>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Environment {
    /// Nothing if no cluster started.
    pub kubernetes: Option<String>,
    /// How long the first cluster took to start.
    pub cluster_seconds: f64,
    /// Nothing if none started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub driver: Option<Driver>,
    /// The volumes that the run made and could not delete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undeleted: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Driver {
    pub name: String,
    /// Empty where the driver could not be asked.
    pub version: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub name: String,
    pub verdict: Verdict,
    pub seconds: f64,
    pub reason: Option<String>,
    /// Relative to the report. Nothing if the trial never began.
    pub history: Option<String>,
    pub not_checked: Vec<Invariant>,
    pub violations: Vec<Violation>,
    /// The scenario's file, as it was given.
    #[serde(default)]
    pub file: String,
    #[serde(default)]
    pub tags: Vec<String>,
    /// The bug that was put back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub defect: Option<String>,
    /// It was skipped since it needs what a driver may lack, and this one does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inapplicable: bool,
    /// Why each of `not_checked` was not.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub not_checked_because: BTreeMap<Invariant, String>,
}

impl Outcome {
    pub fn new(name: &str, file: &str, judgement: Judgement, time: Duration) -> Self {
        Self {
            name: name.to_owned(),
            verdict: judgement.verdict,
            seconds: seconds(time),
            reason: judgement.reason,
            history: None,
            not_checked: judgement.not_checked.keys().copied().collect(),
            violations: judgement.violations,
            file: file.to_owned(),
            tags: Vec::new(),
            defect: None,
            inapplicable: false,
            not_checked_because: judgement.not_checked,
        }
    }

    pub fn judged(job: &Job, judgement: Judgement, time: Duration) -> Self {
        let history = Some(format!("{}/{HISTORY_FILE}", folder_of(&job.name)));
        Self {
            history,
            tags: job.plan.tags.clone(),
            defect: job.defect.map(|it| it.to_string()),
            ..Self::new(&job.name, &job.plan.source.label, judgement, time)
        }
    }

    pub fn unjudged(job: &Job, verdict: Verdict, reason: String) -> Self {
        let judgement = Judgement {
            verdict,
            reason: Some(reason),
            violations: Vec::new(),
            not_checked: BTreeMap::new(),
        };
        Self {
            history: None,
            ..Self::judged(job, judgement, Duration::ZERO)
        }
    }

    /// For `--strict`.
    pub fn without_known_failures(mut self) -> Self {
        if self.violations.iter().any(|it| it.known.is_some()) {
            self.verdict = Verdict::Failed;
        }
        self
    }
}

impl Report {
    pub fn new(mut environment: Environment, time: Duration, mut results: Vec<Outcome>) -> Self {
        environment.cluster_seconds = seconds(Duration::from_secs_f64(environment.cluster_seconds));
        results.sort_by(|a, b| a.name.cmp(&b.name));
        Self {
            version: VERSION,
            environment,
            seconds: seconds(time),
            results,
        }
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.results
            .iter()
            .filter(|it| it.verdict == verdict)
            .count()
    }

    pub fn exit(&self) -> Exit {
        if self.count(Verdict::Failed) > 0 {
            Exit::Failed
        } else if self.count(Verdict::Inconclusive) > 0
            || self.count(Verdict::Skipped) == self.results.len()
        {
            Exit::Inconclusive
        } else {
            Exit::Passed
        }
    }
}

fn seconds(time: Duration) -> f64 {
    time.as_millis() as f64 / 1000.0
}

#[cfg(test)]
mod tests;

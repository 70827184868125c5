//! What a run found, for people and for programs. All of it derives from the histories.

mod attempts;
mod conformance;
mod folder;
mod junit;
mod latency;
mod layout;
mod markdown;
mod merge;
mod migration;
mod page;
mod record;
mod scope;
mod stored;
mod story;
pub mod terminal;
mod text;
mod timeline;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

pub use self::conformance::Statement;
pub use self::folder::Folder;
pub use self::layout::*;
pub use self::merge::merge;
pub use self::record::RECORD_FILE;
pub use self::scope::{Profile, Scope, Suite, UnderTest};
use self::story::Story;
pub use self::text::counted;
use crate::error::Exit;
use crate::invariant::{Invariant, Judgement, Party, Timings, Violation};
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
    /// Only `plugfest run` has one, and without it there is no conformance statement.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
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
    /// The trial's own name, where `name` has more to it, such as the round of a `--repeat`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<String>,
    #[serde(default, skip_serializing_if = "Timings::is_empty")]
    pub timings: Timings,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub story: Option<Story>,
    /// From 1, where the trial was run again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
    /// All but this one, which gives the trial its verdict.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_attempts: Vec<Outcome>,
    /// It failed in this attempt, and passed in another.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub flaky: bool,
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
            trial: None,
            timings: judgement.timings,
            story: None,
            attempt: None,
            other_attempts: Vec::new(),
            flaky: false,
        }
    }

    pub fn judged(job: &Job, judgement: Judgement, time: Duration) -> Self {
        Self {
            history: Some(format!("{}/{HISTORY_FILE}", job.folder())),
            ..Self::new(&job.name, "", judgement, time).of(job)
        }
    }

    pub fn unjudged(job: &Job, verdict: Verdict, reason: String) -> Self {
        Self::unrun(&job.name, verdict, reason).of(job)
    }

    fn of(self, job: &Job) -> Self {
        Self {
            file: job.plan.source.label.clone(),
            tags: job.plan.tags.clone(),
            defect: job.defect.map(|it| it.to_string()),
            trial: (job.name != job.plan.name).then(|| job.plan.name.clone()),
            ..self
        }
    }

    fn unrun(name: &str, verdict: Verdict, reason: String) -> Self {
        let judgement = Judgement {
            verdict,
            reason: Some(reason),
            violations: Vec::new(),
            not_checked: BTreeMap::new(),
            timings: Timings::default(),
        };
        Self::new(name, "", judgement, Duration::ZERO)
    }

    pub fn trial(&self) -> &str {
        self.trial.as_deref().unwrap_or(&self.name)
    }

    /// Nothing if it has no history, or names one that is not in a folder of its own.
    pub fn folder(&self) -> Option<&str> {
        folder_with(self.history.as_ref()?, &self.name)
    }

    /// A waiver for a bug in Kubernetes does not cover the driver.
    fn has_failed(&self) -> bool {
        self.verdict == Verdict::Failed || self.parties().contains(&Party::Driver)
    }

    fn has_a_profile(&self) -> bool {
        Profile::VARIANTS.iter().any(|it| it.is_among(&self.tags))
    }

    /// Those that the history shows to be at fault.
    pub fn parties(&self) -> BTreeSet<Party> {
        let blames = self.violations.iter().flat_map(|it| &it.blame);
        blames.map(|it| it.party).collect()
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
            scope: None,
            results,
        }
    }

    pub fn tests_a_profile(&self) -> bool {
        self.scope.as_ref().is_some_and(|it| it.suite.built_in)
            && self.results.iter().any(Outcome::has_a_profile)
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
            || !self.environment.undeleted.is_empty()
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

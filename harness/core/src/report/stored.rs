//! A run's results, as `report.json` has them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::layout::{JSON_FILE, folder_with};
use super::scope::{Profile, Scope};
use super::story::Story;
use super::tested::Tested;
use crate::document::{self, Unreadable, WrongFormat};
use crate::history;
use crate::invariant::{Invariant, Judge, Judgement, Party, Timings, Verdict, Violation};
use crate::rule::Rule;

pub(super) const VERSION: u32 = 1;
const LARGEST_REPORT: u64 = 256 << 20;

/// The exit status of a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Passed = 0,
    Failed = 1,
    Usage = 2,
    Inconclusive = 3,
    Interrupted = 130,
}

impl From<Exit> for std::process::ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// `report.json`. This is a stored format: fields may be added with defaults, but none may change.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub(super) version: u32,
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
    /// Nothing if no trial began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tested: Option<Tested>,
    /// What the backend has at the run's end, and did not have at its start.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub left_in_backend: BTreeSet<String>,
    /// Likewise, where it may be someone else's, or the run could not clean up.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub new_in_backend: BTreeSet<String>,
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
    /// What was excused, or is worth knowing, and does not change the verdict.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub notes: BTreeSet<String>,
    /// The rules that the driver should keep and did not. They fail nothing.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub broken_shoulds: BTreeSet<Rule>,
    /// The addresses of the known failures that should have shown and did not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unshown: Vec<String>,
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
            notes: judgement.notes,
            broken_shoulds: judgement.broken_shoulds,
            unshown: judgement.unshown,
        }
    }

    pub fn unrun(name: &str, verdict: Verdict, reason: String) -> Self {
        let judgement = Judgement::bare(verdict, Some(reason));
        Self::new(name, "", judgement, Duration::ZERO)
    }

    /// The first that is no known failure, or else the first.
    pub(super) fn main_violation(&self) -> Option<&Violation> {
        self.violations.iter().min_by_key(|it| it.known.is_some())
    }

    /// Judges a saved history again.
    pub fn of_history(path: &Path) -> Result<Self, Unreadable> {
        let (header, records) = history::read(path)?;
        let (name, file) = (header.trial.clone(), header.file.clone());
        let mut judge = Judge::new(header);
        records.for_each(|record| judge.see(&record));
        let time = Duration::from_millis(judge.world().now);
        Ok(Self::new(&name, &file, judge.judgement(), time).with_story(path))
    }

    pub fn with_story(self, history: &Path) -> Self {
        let story = self.main_violation().and_then(|violation| {
            let (header, records) = history::read(history).ok()?;
            Some(Story::of(violation, header, records))
        });
        Self { story, ..self }
    }

    pub fn trial(&self) -> &str {
        self.trial.as_deref().unwrap_or(&self.name)
    }

    /// Nothing if it has no history, or names one that is not in a folder of its own.
    pub fn folder(&self) -> Option<&str> {
        folder_with(self.history.as_ref()?, &self.name)
    }

    /// A waiver for a bug in Kubernetes does not cover the driver.
    pub(super) fn has_failed(&self) -> bool {
        self.verdict == Verdict::Failed || self.blames_the_driver(&BTreeSet::new())
    }

    /// In a violation that none of these addresses waives.
    pub(super) fn blames_the_driver(&self, waived: &BTreeSet<String>) -> bool {
        self.violations.iter().any(|it| {
            (it.blame.iter()).any(|it| it.party == Party::Driver)
                && (self.verdict == Verdict::Failed
                    || !it.known.iter().any(|it| waived.contains(it)))
        })
    }

    pub(super) fn has_a_profile(&self) -> bool {
        Profile::VARIANTS.iter().any(|it| it.is_among(&self.tags))
    }

    /// Those that the history shows to be at fault.
    pub fn parties(&self) -> BTreeSet<Party> {
        let blames = self.violations.iter().flat_map(|it| &it.blame);
        blames.map(|it| it.party).collect()
    }

    /// For `--strict`.
    pub fn without_known_failures(mut self) -> Self {
        if self.violations.iter().any(|it| it.known.is_some()) || !self.unshown.is_empty() {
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

    pub fn read(folder: &Path) -> Result<Self, Unreadable> {
        let path = folder.join(JSON_FILE);
        let text = match fs::metadata(&path) {
            Ok(it) if !it.is_file() => Err(io::Error::other("it is no plain file")),
            Ok(it) if it.len() > LARGEST_REPORT => Err(io::Error::other("it is over 256 MiB")),
            _ => fs::read_to_string(&path),
        };
        let text = text.map_err(|error| {
            let why = format!("{} is not the --out of a run ({error})", folder.display());
            Unreadable::new(&path, why)
        })?;
        Self::parse(&text).map_err(|error| Unreadable::new(&path, error))
    }

    pub(super) fn parse(text: &str) -> Result<Self, WrongFormat> {
        document::versioned(text, VERSION, "a report of plugfest's")
    }

    pub fn tests_a_profile(&self) -> bool {
        self.scope.as_ref().is_some_and(|it| it.suite.built_in)
            && self.results.iter().any(Outcome::has_a_profile)
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        let results = self.results.iter();
        results.filter(|it| it.verdict == verdict).count()
    }
}

pub(super) fn seconds(time: Duration) -> f64 {
    time.as_millis() as f64 / 1000.0
}

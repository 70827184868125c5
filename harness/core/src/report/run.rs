//! One saved run of a trial, to be shown or compared with another.

use std::path::{Path, PathBuf};

use super::course::{Course, Fact};
use super::text::one_line;
use super::timeline::Timeline;
use super::timeline::text::{Focus, Unknown};
use super::{Outcome, harmless};
use crate::document::Unreadable;
use crate::history::{self, Header, Time};

/// Of the timeline, before and after the place where two runs part.
const ROWS_BEFORE: usize = 8;
const ROWS_AFTER: usize = 2;

pub struct Run {
    path: PathBuf,
    header: Header,
    outcome: Outcome,
    timeline: Timeline,
    course: Course,
}

impl Run {
    pub fn read(path: &Path) -> Result<Self, Unreadable> {
        let outcome = Outcome::of_history(path)?;
        let (header, records) = history::read(path)?;
        let course = Course::of(header, records, &outcome.violations);
        let (header, records) = history::read(path)?;
        Ok(Self {
            path: path.to_owned(),
            timeline: Timeline::of(header.clone(), records),
            header,
            outcome,
            course,
        })
    }

    /// The name of the scenario's file, wherever that was.
    pub fn scenario(&self) -> &str {
        self.header.file.rsplit('/').next().unwrap_or_default()
    }

    fn title(&self) -> String {
        let Header {
            trial,
            kubernetes,
            subject,
            defect,
            ..
        } = &self.header;
        let defect = defect.as_ref().map(|it| format!(", defect {it}"));
        let (verdict, defect) = (self.outcome.verdict, defect.unwrap_or_default());
        harmless(&format!(
            "{verdict} {trial} (Kubernetes {kubernetes}, {subject}{defect})"
        ))
    }

    pub fn show(&self, focus: &Focus) -> Result<String, Unknown> {
        self.timeline.must_have(focus)?;
        let rows = self.timeline.rows(&self.outcome.violations, focus);
        let rows = String::from_iter(
            rows.iter()
                .map(|it| format!("\n{}", one_line(&it.to_string()))),
        );
        Ok(self.title() + &rows)
    }

    /// The number of the step, and the time since its start. Unlike a time, it compares across runs.
    fn place_of(&self, fact: &Fact) -> (usize, Time) {
        let steps = &self.timeline.steps;
        let begun = steps.partition_point(|it| it.0 <= fact.t);
        (begun, fact.t - steps[..begun].last().map_or(0, |it| it.0))
    }

    fn section(&self, name: char, fact: &Fact) -> String {
        let step = match self.timeline.steps[..self.place_of(fact).0].last() {
            None => "before the steps".to_owned(),
            Some((_, 0)) => "after the steps".to_owned(),
            Some((_, line)) => format!("in line {line}"),
        };
        let focus = Focus {
            volumes: Vec::from_iter(fact.volume.clone()),
            ..Default::default()
        };
        let rows = self.timeline.rows(&self.outcome.violations, &focus);
        let at = rows.partition_point(|it| it.t <= fact.t);
        let rows = &rows[at.saturating_sub(ROWS_BEFORE)..rows.len().min(at + ROWS_AFTER)];
        let rows = String::from_iter(
            rows.iter()
                .map(|it| format!("\n{}", one_line(&it.to_string()))),
        );
        let (seconds, text) = (fact.t as f64 / 1000.0, harmless(&fact.text));
        format!("\n\nonly in {name}, {step}, at {seconds:.3}s: {text}{rows}")
    }
}

/// In the first step in which two runs differ, the first thing that only one has, for each of them.
pub struct Parting<'a> {
    runs: [(char, &'a Run); 2],
    /// The earlier one first.
    firsts: Vec<(char, &'a Run, &'a Fact)>,
}

impl<'a> Parting<'a> {
    pub fn of(a: &'a Run, b: &'a Run) -> Self {
        let firsts = [('A', a, b), ('B', b, a)].into_iter();
        let firsts = firsts.filter_map(|(name, own, other)| {
            Some((name, own, own.course.first_not_in(&other.course)?))
        });
        let mut firsts = Vec::from_iter(firsts);
        firsts.sort_by_key(|(_, run, fact)| run.place_of(fact));
        // What differs in a later step may only follow from the first difference.
        let step = firsts.first().map(|(_, run, fact)| run.place_of(fact).0);
        firsts.retain(|(_, run, fact)| Some(run.place_of(fact).0) == step);
        let runs = [('A', a), ('B', b)];
        Self { runs, firsts }
    }

    pub fn is_none(&self) -> bool {
        self.firsts.is_empty()
    }
}

impl std::fmt::Display for Parting<'_> {
    fn fmt(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        let title = |(name, run): (char, &Run)| {
            format!(
                "{name}: {}\n   {}",
                run.title(),
                harmless(&run.path.to_string_lossy())
            )
        };
        write!(to, "{}", self.runs.map(title).join("\n"))?;
        if self.is_none() {
            write!(to, "\n\nthe runs differ only in names, IDs and timing")?;
        }
        (self.firsts.iter())
            .try_for_each(|(name, run, fact)| to.write_str(&run.section(*name, fact)))
    }
}

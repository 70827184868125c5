//! What led up to a trial's first violation.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Outcome;
use super::timeline::{Mark, Timeline, Topic};
use crate::document::Unreadable;
use crate::history::{self, Event, Header, Record};
use crate::invariant::{Judge, Violation};

const MOST_EVENTS: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Story {
    /// The text of the step in the violation's line.
    pub step: Option<String>,
    /// Oldest first.
    pub events: Vec<String>,
}

impl Story {
    pub fn of(
        violation: &Violation,
        header: Header,
        records: impl Iterator<Item = Record>,
    ) -> Self {
        let mut step = None;
        let records = records.take_while(|it| it.t <= violation.t).inspect(|it| {
            if let Event::Step { line, text } = &it.event
                && *line == violation.line
            {
                step = Some(text.clone());
            }
        });
        let marks = Timeline::of(header, records).marks;
        let is_about_it = |mark: &&Mark| {
            mark.volumes.is_empty() || (violation.volume.iter()).all(|it| mark.volumes.contains(it))
        };
        // What is tried again and again would crowd out its cause.
        let mut seen = BTreeSet::new();
        let newest = (marks.iter().rev().filter(is_about_it)).filter(|it| {
            let detail = (it.lane.topic != Topic::Warnings).then_some(&it.detail);
            seen.insert((&it.lane, &it.label, detail))
        });
        let mut events: Vec<_> = newest.take(MOST_EVENTS).map(Mark::sentence).collect();
        events.reverse();
        Self { step, events }
    }
}

impl Outcome {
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
}

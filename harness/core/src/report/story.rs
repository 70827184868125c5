//! What led up to a trial's first violation.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::timeline::{Mark, Timeline, Topic};
use crate::history::{Event, Header, Record};
use crate::invariant::Violation;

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

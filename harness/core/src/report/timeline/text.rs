//! A timeline as text, whole or in part.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use super::{Mark, Timeline, Topic};
use crate::history::Time;
use crate::invariant::Violation;
use crate::scenario::Consumer;

/// The default leaves nothing out. Steps and faults are about every volume and VM.
#[derive(Debug, Default)]
pub struct Focus {
    pub volumes: Vec<String>,
    pub vms: Vec<String>,
    /// Of the scenario: that step, the one before it and the one after it.
    pub line: Option<usize>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("this history has no {what} {wanted}: it has {}", if known.is_empty() { "none".to_owned() } else { known.join(", ") })]
pub struct Unknown {
    what: &'static str,
    wanted: String,
    known: Vec<String>,
}

pub struct Row {
    pub t: Time,
    pub text: String,
    /// How often the same came again in that step, with nothing else in its lane between.
    repeats: usize,
}

impl std::fmt::Display for Row {
    fn fmt(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(to, "{:8.3}s {}", self.t as f64 / 1000.0, self.text)?;
        match self.repeats {
            0 => Ok(()),
            repeats => write!(to, " [{} times]", repeats + 1),
        }
    }
}

impl Timeline {
    /// An empty answer to a misspelt name would look like a volume to which nothing happened.
    pub fn must_have(&self, focus: &Focus) -> Result<(), Unknown> {
        fn among<T: Ord + ToString>(
            what: &'static str,
            wanted: impl IntoIterator<Item = T>,
            known: impl Iterator<Item = T>,
        ) -> Result<(), Unknown> {
            let known = BTreeSet::from_iter(known);
            (wanted.into_iter().find(|it| !known.contains(it))).map_or(Ok(()), |wanted| {
                Err(Unknown {
                    what,
                    wanted: wanted.to_string(),
                    known: known.iter().map(T::to_string).collect(),
                })
            })
        }
        let vms = self.marks.iter().filter_map(|it| match &it.consumer {
            Some(Consumer::Vm(name)) => Some(name),
            _ => None,
        });
        let lines = self.steps.iter().map(|it| it.1).filter(|it| *it > 0);
        among("volume", &focus.volumes, self.world.header.volumes.keys())?;
        among("VM", &focus.vms, vms)?;
        among("step in line", focus.line, lines)
    }

    pub fn rows(&self, violations: &[Violation], focus: &Focus) -> Vec<Row> {
        let is_of_a_vm = |it: &Mark| matches!(&it.consumer, Some(Consumer::Vm(name)) if focus.vms.contains(name));
        let of_vms = self.marks.iter().filter(|it| is_of_a_vm(it));
        let of_vms = BTreeSet::from_iter(of_vms.flat_map(|it| &it.volumes));
        let is_wanted = |volume: &String| {
            (focus.volumes.is_empty() || focus.volumes.contains(volume))
                && (focus.vms.is_empty() || of_vms.contains(volume))
        };
        let has_one = |volumes: &[String]| volumes.is_empty() || volumes.iter().any(is_wanted);
        let times = focus.line.map(|it| self.times_around(it));
        let is_in_time =
            |t: Time| (times.as_ref()).is_none_or(|it| it.iter().any(|it| it.contains(&t)));
        let marks = self.marks.iter().filter(|it| {
            is_in_time(it.from)
                && has_one(&it.volumes)
                && (focus.vms.is_empty() || it.consumer.is_none() || is_of_a_vm(it))
        });
        let mut rows = without_repeats(marks);
        let violations = violations.iter();
        let violations = violations.filter(|it| is_in_time(it.t) && has_one(it.volume.as_slice()));
        rows.extend(violations.map(|it| Row {
            t: it.t,
            text: format!("!! {}: {}", it.title(), it.message),
            repeats: 0,
        }));
        rows.sort_by_key(|it| it.t);
        rows
    }

    /// A line in a `repeat` has several.
    fn times_around(&self, line: usize) -> Vec<RangeInclusive<Time>> {
        let start = |index: usize| self.steps.get(index).map_or(Time::MAX, |it| it.0);
        let own = (0..self.steps.len()).filter(|it| self.steps[*it].1 == line);
        own.map(|it| start(it.saturating_sub(1))..=start(it + 2))
            .collect()
    }
}

fn without_repeats<'a>(marks: impl Iterator<Item = &'a Mark>) -> Vec<Row> {
    let (mut rows, mut last_in_lane) = (Vec::<Row>::new(), BTreeMap::new());
    for mark in marks {
        let text = match mark.lane.topic {
            Topic::Steps => format!("== {}", mark.words()),
            _ => format!("   {}: {}", mark.lane.name, mark.words()),
        };
        if mark.lane.topic == Topic::Steps {
            last_in_lane.clear();
        }
        let last = last_in_lane
            .get(&mark.lane)
            .map(|it: &usize| &mut rows[*it]);
        if let Some(last) = last.filter(|it| it.text == text) {
            last.repeats += 1;
            continue;
        }
        last_in_lane.insert(&mark.lane, rows.len());
        let (t, repeats) = (mark.from, 0);
        rows.push(Row { t, text, repeats });
    }
    rows
}

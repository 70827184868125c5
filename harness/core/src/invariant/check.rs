//! What each invariant implements, and where it puts what it finds.

use std::collections::{BTreeMap, BTreeSet};

use super::unseen::Unseen;
use crate::history::{Detail, Event, Finding, Time, World};
use crate::kind::Invariant;
use crate::rule::Rule;

pub(super) trait Check: Send {
    /// `world` does not have `event` in it yet.
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches);

    /// It has a suspicion that only a new snapshot of the nodes can confirm.
    fn needs_snapshot(&self) -> bool {
        false
    }
}

/// Where in the trial something happened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment {
    /// How many records had come by then.
    pub record: usize,
    pub line: usize,
    pub t: Time,
}

pub(super) struct Breach {
    pub moment: Moment,
    pub finding: Finding,
}

/// What a check finds in one record.
#[derive(Default)]
pub(super) struct Breaches {
    pub now: Moment,
    pub found: Vec<Breach>,
    pub unseen: Unseen,
    /// What fails nothing, and belongs in the statement.
    pub notes: BTreeSet<String>,
    pub broken_shoulds: BTreeSet<Rule>,
    /// What turned out to be beyond a check, and why.
    pub partly_checked: BTreeMap<Invariant, String>,
}

impl Breaches {
    pub fn add(&mut self, volume: Option<&str>, detail: Detail) {
        self.add_at(self.now, volume, detail);
    }

    pub fn add_at(&mut self, moment: Moment, volume: Option<&str>, detail: Detail) {
        let finding = Finding::new(volume, detail);
        self.found.push(Breach { moment, finding });
    }

    /// Whether every version that came shortly before this one was seen.
    pub fn saw_up_to(&self, version: u64) -> bool {
        !self.unseen.contains(version)
    }
}

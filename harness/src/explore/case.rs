//! A draft that is ready to run. It goes through the ordinary reader, so all that is run is a valid file.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::draft::{Draft, StepId};
use super::refinement::Refinement;
use super::waits::{WaitExpectation, Waits};
use super::write::Written;
use crate::error::{Error, Result};
use crate::scenario::{self, Plan};

#[derive(Clone, Debug)]
pub struct Case {
    pub draft: Draft,
    pub plan: Arc<Plan>,
    pub waits: Waits,
    /// By line number.
    pub steps: BTreeMap<usize, StepId>,
    /// The steps that stand as their author wrote them, with all that comes before. The author's
    /// word that their waits must end holds, though nothing here can tell why.
    pub vouched: BTreeSet<StepId>,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// As its author wrote it.
    Written,
    /// All of its author's steps, and one fault more.
    Swept,
    MadeUp,
}

/// Why a draft is no scenario.
#[derive(Debug)]
pub struct Invalid {
    /// The step that cannot work where it stands.
    pub step: Option<StepId>,
    error: Box<Error>,
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        *invalid.error
    }
}

impl Case {
    pub fn new(name: &str, draft: Draft) -> Result<Self, Invalid> {
        let written = Written::of(&draft);
        let compiled = scenario::compile(name, "scenario.yaml".into(), written.text().as_bytes());
        let mut plans = compiled.map_err(|mistake| Invalid {
            step: written.steps.get(&mistake.at().line).copied(),
            error: Box::new(mistake.into()),
        })?;
        // A file has at least one mode and one binding.
        let plan = plans.swap_remove(0);
        let name = name.to_owned();
        Ok(Self {
            draft,
            waits: Waits::of(&plan),
            plan: Arc::new(Plan { name, ..plan }),
            steps: written.steps,
            vouched: BTreeSet::new(),
            origin: Origin::MadeUp,
        })
    }

    /// A trial that somebody wrote.
    pub fn original(plan: &Plan) -> Result<Self> {
        Ok(Self::new(&plan.name, Draft::of(plan)?)?.vouched_for())
    }

    pub fn vouched_for(self) -> Self {
        Self {
            vouched: self.steps.values().copied().collect(),
            origin: Origin::Written,
            ..self
        }
    }

    pub fn text(&self) -> &str {
        &self.plan.source.text
    }

    /// Of two cases that show one failure, the smaller is the better.
    pub fn size(&self) -> (usize, usize, usize) {
        let refinements = self.draft.steps().into_iter().flat_map(Refinement::all_of);
        (self.steps.len(), refinements.count(), self.text().len())
    }

    /// Whether it is a failure if the wait in this line runs out.
    pub fn demands(&self, line: usize) -> bool {
        self.origin == Origin::Written
            || self.waits.at(line) == WaitExpectation::Owed
            || (self.steps.get(&line)).is_some_and(|it| self.vouched.contains(it))
    }

    pub fn demands_rest(&self, took_every_step: bool) -> bool {
        match (self.origin, took_every_step) {
            (Origin::Written, _) | (Origin::Swept, true) => true,
            (Origin::MadeUp, true) => self.waits.rest == WaitExpectation::Owed,
            (_, false) => self.waits.early_rest == WaitExpectation::Owed,
        }
    }
}

//! A violation as reports store it, and what makes two of them the same failure.

use serde::{Deserialize, Serialize};

use super::blame::Blame;
use crate::history::{Detail, Time};
use crate::kind::{Invariant, Kind};
use crate::rule::Rule;
use crate::scenario::{CsiMethod, VolumePhase};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Violation {
    pub invariant: Invariant,
    /// A report of release 0.1.0 has none.
    #[serde(flatten)]
    pub cause: Option<Cause>,
    /// Of the step that was running.
    pub line: usize,
    /// When, on the history's clock.
    pub t: Time,
    pub volume: Option<String>,
    pub message: String,
    /// The address of the known failure that covers it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known: Option<String>,
    /// Nothing where the history does not show who is at fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blame: Option<Blame>,
}

/// The facts of a violation that do not depend on a scenario's names or on timing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<CsiMethod>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<VolumePhase>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<Rule>,
    /// The address of the bug that it was recognised as, whether or not that is waived.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bug: Option<String>,
}

impl From<Kind> for Cause {
    fn from(kind: Kind) -> Self {
        let (method, phase, rule, bug) = Default::default();
        Self {
            kind,
            method,
            phase,
            rule,
            bug,
        }
    }
}

impl Cause {
    pub(super) fn of(detail: &Detail, bug: Option<&str>) -> Self {
        use Detail::*;
        let (method, phase) = match detail {
            NotAttached { call } | WrongPublishContext { call } | StillPublished { call, .. } => {
                (Some(call.method), None)
            }
            Unimplemented { call }
            | NotIdempotent { call, .. }
            | NoMessage { call }
            | WrongAtPath { call, .. } => (Some(call.method), None),
            DiskNotReady { phase, .. } | StatusEntryLeft { phase, .. } => (None, Some(*phase)),
            LeftReady { to, .. } | IllegalPhase { to, .. } => (None, Some(*to)),
            _ => (None, None),
        };
        let (kind, rule, bug) = (detail.kind(), detail.rule(), bug.map(str::to_owned));
        Self {
            kind,
            method,
            phase,
            rule,
            bug,
        }
    }

    /// A method, a phase or a rule that this leaves out may be any.
    fn covers(&self, other: &Self) -> bool {
        (self.kind, &self.bug) == (other.kind, &other.bug)
            && self.method.is_none_or(|it| Some(it) == other.method)
            && self.phase.is_none_or(|it| Some(it) == other.phase)
            && self.rule.is_none_or(|it| Some(it) == other.rule)
    }
}

/// A violation that is looked for.
#[derive(Clone, Debug, PartialEq)]
pub struct Symptom {
    pub invariant: Invariant,
    /// Without one, any violation of the invariant will do.
    pub cause: Option<Cause>,
}

impl Violation {
    pub fn symptom(&self) -> Symptom {
        let (invariant, cause) = (self.invariant, self.cause.clone());
        Symptom { invariant, cause }
    }

    pub fn has(&self, symptom: &Symptom) -> bool {
        let covers = |sought: &Cause| self.cause.as_ref().is_some_and(|it| sought.covers(it));
        self.invariant == symptom.invariant && symptom.cause.as_ref().is_none_or(covers)
    }

    /// Such as `data-intact / lost-write`.
    pub fn title(&self) -> String {
        match &self.cause {
            Some(cause) => format!("{} / {}", self.invariant, cause.kind),
            None => self.invariant.to_string(),
        }
    }
}

impl Symptom {
    pub fn is_among(&self, violations: &[Violation]) -> bool {
        violations.iter().any(|it| it.has(self))
    }
}

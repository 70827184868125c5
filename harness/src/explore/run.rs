//! What one run of a case has shown.

use std::collections::BTreeSet;

use serde::Serialize;

use super::case::{Case, Origin};
use super::draft::StepId;
use crate::history::{Event, Header, Record};
use crate::invariant::{Invariant, Symptom, Violation};
use crate::report::{Outcome, Verdict};
use crate::scenario::Action;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Status {
    Passed,
    KnownFailure,
    /// A gate did not fire, or a fault kept one of the scenario's own waits from ending. Nothing broke.
    OffCourse,
    Skipped,
    Failed,
    Inconclusive,
}

#[derive(Clone, Debug)]
pub struct Run {
    pub case: Case,
    pub status: Status,
    /// Without the time-outs that are the scenario's own doing.
    pub outcome: Outcome,
    /// No step was left out, other than after a failure.
    pub is_on_course: bool,
    pub fired: BTreeSet<String>,
    /// Each step that was begun, and when.
    begun: Vec<(StepId, u64)>,
    is_strict: bool,
}

pub type History = (Header, Vec<Record>);

impl Run {
    /// With `is_strict`, a known failure is a finding like any other.
    pub fn read(
        case: Case,
        mut outcome: Outcome,
        history: Option<&History>,
        is_strict: bool,
    ) -> Self {
        let records = history.map_or(&[][..], |it| &it.1);
        let all = std::mem::take(&mut outcome.violations);
        let (counted, excused): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|it| counts(&case, records, it));
        outcome.violations = counted;
        let has = |test: fn(&Event) -> bool| records.iter().any(|it| test(&it.event));
        let is_whole =
            has(|it| matches!(it, Event::End {})) && !has(|it| matches!(it, Event::Broken { .. }));
        let was_starved = has(|it| matches!(it, Event::Doubt { starved: true, .. }));
        let is_blind =
            history.is_some_and(|it| it.0.not_checked.contains_key(&Invariant::NoOrphans));
        let is_beyond_doubt = excused.is_empty() && outcome.reason.is_none();
        let is_a_finding = |it: &Violation| is_strict || it.known.is_none();
        let status = match outcome.verdict {
            _ if outcome.violations.iter().any(is_a_finding) => Status::Failed,
            Verdict::Skipped => Status::Skipped,
            _ if !is_whole || is_blind || was_starved => Status::Inconclusive,
            _ if !outcome.violations.is_empty() && is_beyond_doubt => Status::KnownFailure,
            Verdict::Passed => Status::Passed,
            _ if case.origin == Origin::Written => Status::Inconclusive,
            _ => Status::OffCourse,
        };
        if let (Status::OffCourse, Some(first)) = (status, excused.first()) {
            outcome.reason = Some(format!("line {}: {}", first.line, first.message));
        }
        outcome.verdict = match status {
            Status::Passed => Verdict::Passed,
            Status::KnownFailure => Verdict::KnownFailure,
            Status::OffCourse | Status::Skipped => Verdict::Skipped,
            Status::Failed => Verdict::Failed,
            Status::Inconclusive => Verdict::Inconclusive,
        };
        let (mut fired, mut begun) = (BTreeSet::new(), Vec::new());
        for record in records {
            match &record.event {
                Event::Hit { gate, .. } => drop(fired.insert(gate.clone())),
                Event::Step { line, .. } => {
                    begun.extend(case.steps.get(line).map(|id| (*id, record.t)))
                }
                _ => {}
            }
        }
        let is_on_course =
            excused.is_empty() && !has(|it| matches!(it, Event::Doubt { starved: false, .. }));
        Self {
            case,
            status,
            outcome,
            is_on_course,
            fired,
            begun,
            is_strict,
        }
    }

    /// The violations that are findings, in order of time.
    pub fn findings(&self) -> impl Iterator<Item = &Violation> {
        (self.outcome.violations.iter()).filter(|it| self.is_strict || it.known.is_none())
    }

    pub fn finding_of(&self, symptom: &Symptom) -> Option<&Violation> {
        self.findings().find(|it| it.has(symptom))
    }

    /// The steps that cannot have had a part in a violation: those that came later, and gates that
    /// never fired.
    pub fn bystanders(&self, violation: &Violation) -> BTreeSet<StepId> {
        let steps = self.case.draft.steps().into_iter().filter(|step| {
            let is_idle =
                matches!(&step.action, Action::Arm(gate) if !self.fired.contains(&gate.name));
            let mut begun = self.begun.iter();
            is_idle || !begun.any(|(id, t)| *id == step.line && *t <= violation.t)
        });
        steps.map(|it| it.line).collect()
    }
}

/// Only `converges` can be broken by a scenario that asks for the impossible.
fn counts(case: &Case, records: &[Record], violation: &Violation) -> bool {
    let is_its_wait = |it: &Record| {
        it.t == violation.t
            && matches!(it.event, Event::Unmet { line, .. } if line == violation.line && line > 0)
    };
    let is_doubt = |it: &Record| matches!(it.event, Event::Doubt { starved: false, .. });
    let is_skip = |it: &Record| matches!(it.event, Event::Skipped { .. });
    let is_of_the_clean_up =
        |it: &Record| it.t == violation.t && matches!(it.event, Event::Unmet { line: 0, .. });
    match records.iter().position(is_its_wait) {
        _ if violation.invariant != Invariant::Converges || case.origin == Origin::Written => true,
        None if !case.waits.is_obscure && records.iter().any(is_of_the_clean_up) => true,
        None => case.demands_rest(!records.iter().any(is_skip)),
        // A branch that gave up may have been about to lift a fault.
        Some(index) => !records[..index].iter().any(is_doubt) && case.demands(violation.line),
    }
}

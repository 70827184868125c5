//! One run of a plan.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::invariant::known_bugs::Origin;
use crate::invariant::{Judgement, Symptom, Violation};
use crate::report::{HISTORY_FILE, Outcome, Verdict, folder_of};
use crate::scenario::Plan;
use crate::storage::Skip;
use crate::subject::Defect;

#[derive(Clone)]
pub struct Job {
    pub name: String,
    /// Among the results, where it is not the one that its name gives.
    pub folder: Option<String>,
    pub plan: Arc<Plan>,
    /// Without one of its own, it gets the run's.
    pub defect: Option<Defect>,
    /// Whose known bugs it waives, beside the subject's.
    pub waived: &'static [Origin],
    /// The trial ends as soon as this shows.
    pub ends_at: Option<Symptom>,
    /// The trial does not begin once this is cancelled.
    pub call_off: CancellationToken,
}

impl Job {
    pub fn folder(&self) -> String {
        (self.folder.clone()).unwrap_or_else(|| folder_of(&self.name))
    }

    pub(super) fn judged(&self, judgement: Judgement, time: Duration) -> Outcome {
        Outcome {
            history: Some(format!("{}/{HISTORY_FILE}", self.folder())),
            ..self.own(Outcome::new(&self.name, "", judgement, time))
        }
    }

    pub fn unjudged(&self, verdict: Verdict, reason: String) -> Outcome {
        self.own(Outcome::unrun(&self.name, verdict, reason))
    }

    pub(super) fn skipped(&self, skip: Skip) -> Outcome {
        let inapplicable = matches!(skip, Skip::Inapplicable(_));
        let (Skip::Inapplicable(why) | Skip::Untestable(why)) = skip;
        Outcome {
            inapplicable,
            ..self.unjudged(Verdict::Skipped, why)
        }
    }

    fn own(&self, outcome: Outcome) -> Outcome {
        Outcome {
            file: self.plan.source.label.clone(),
            tags: self.plan.tags.clone(),
            defect: self.defect.map(|it| it.to_string()),
            trial: (self.name != self.plan.name).then(|| self.plan.name.clone()),
            ..outcome
        }
    }

    pub(super) fn has_shown_enough(&self, violations: &[Violation]) -> bool {
        (self.ends_at.as_ref()).is_some_and(|it| it.is_among(violations))
    }
}

impl From<Plan> for Job {
    fn from(plan: Plan) -> Self {
        Self {
            name: plan.name.clone(),
            folder: None,
            plan: Arc::new(plan),
            defect: None,
            waived: &[],
            ends_at: None,
            call_off: CancellationToken::new(),
        }
    }
}

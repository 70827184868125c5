//! One run of a plan, and what may stand in its way.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::cluster::ClusterCapabilities;
use crate::invariant::known_bugs::Origin;
use crate::invariant::{Judgement, Symptom, Violation};
use crate::report::{HISTORY_FILE, Outcome, Verdict, folder_of};
use crate::scenario::Plan;
use crate::subject::{Choice, Defect};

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
        self.ends_at
            .as_ref()
            .is_some_and(|it| it.is_among(violations))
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

/// Why a plan cannot run with this subject on such a cluster.
pub(super) fn obstacle(
    plan: &Plan,
    subject: &Choice,
    capabilities: &ClusterCapabilities,
) -> Option<String> {
    if let Some(why) = subject.obstacle(plan) {
        return Some(why.to_owned());
    }
    let too_few = capabilities.nodes.filter(|nodes| *nodes < plan.nodes);
    let too_few =
        too_few.map(|nodes| format!("it needs {} nodes, and the cluster has {nodes}", plan.nodes));
    let gates_kubernetes = plan.gated().iter().any(|it| it.component.is_shared());
    (too_few.or(capabilities
        .gate_kubernetes
        .clone()
        .err()
        .filter(|_| gates_kubernetes)))
    .or(capabilities
        .disrupt
        .clone()
        .err()
        .filter(|_| subject.is_disrupted_by(plan)))
}

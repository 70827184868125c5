//! Runs cases on the pool's clusters, and removes the results that nobody will read.

use std::path::Path;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::case::Case;
use super::draft::Draft;
use super::run::{History, Run};
use crate::error::Result;
use crate::history;
use crate::invariant::Symptom;
use crate::invariant::known_bugs::Origin;
use crate::report::{
    EXPLORE_FILE, FOUND, JSON_FILE, JUNIT_FILE, Outcome, files_of_trial, folders_of,
};
use crate::results::Folder;
use crate::runner::{self, Job, Pool};
use crate::scenario::{Action, Component, Effect, Gate, Plan, Point, Process};

pub struct CaseRunner {
    pub pool: Pool,
    pub results: Folder,
    /// Empty, or the folder and slash under which its trials and reports go, beside earlier results.
    pub(super) prefix: String,
    pub(super) jobs: usize,
    is_strict: bool,
}

/// What becomes of the results that `--out` has already.
#[derive(Clone, Copy, PartialEq)]
pub enum Earlier {
    Replace,
    Keep,
}

impl CaseRunner {
    /// For cases that are made from `plans`, or with none for those of the generator.
    pub fn open(options: &runner::Options, plans: &[Plan], earlier: Earlier) -> Result<Self> {
        let outlines = outlines(plans)?;
        let pool = Pool::new(options.clone(), outlines.iter().map(|it| &*it.plan))?;
        let results = Folder::reserve(&options.out)?;
        let inputs = plans.iter().map(|it| Path::new(&it.source.label));
        let mut prefix = String::new();
        if earlier == Earlier::Replace {
            results.replace_results(inputs);
        } else if results.protect(inputs) || results.has_results() {
            let mut folders = (1..).map(|it| format!("shrink_{it}/"));
            prefix = folders.find(|it| !results.has(it)).unwrap_or_default();
        }
        let reports = [JSON_FILE, JUNIT_FILE].map(|it| format!("{prefix}{it}"));
        let own = [EXPLORE_FILE.to_owned(), format!("{FOUND}/new")];
        let log = pool.environments.first_log(&results);
        results.must_allow(reports.into_iter().chain(own).chain(log))?;
        Ok(Self {
            pool,
            results,
            prefix,
            jobs: options.jobs(),
            is_strict: options.is_strict,
        })
    }

    /// The names of its trials are not known ahead, so one that is taken is not refused.
    fn job(&self, name: String, case: &Case) -> Job {
        let mut folders = folders_of(&name).map(|it| format!("{}{it}", self.prefix));
        let may_write = |file: &String| self.results.may_write(file);
        Job {
            folder: folders.find(|it| files_of_trial(it).iter().all(may_write)),
            name,
            waived: &[Origin::Kubernetes],
            ..Job::from(Plan::clone(&case.plan))
        }
    }

    /// It ends as soon as `ends_at` shows.
    pub(super) async fn run(&self, name: String, case: Case, ends_at: Option<&Symptom>) -> Run {
        let job = Job {
            ends_at: ends_at.cloned(),
            ..self.job(name, &case)
        };
        self.read(case, self.pool.run(&job, &self.results).await)
    }

    /// Nothing if it was called off while it waited for its turn.
    pub(super) async fn run_unless(&self, call_off: CancellationToken, case: Case) -> Option<Run> {
        let job = Job {
            call_off,
            ..self.job(case.plan.name.clone(), &case)
        };
        let outcome = self.pool.run(&job, &self.results).await;
        (outcome.history.is_some() || !job.call_off.is_cancelled())
            .then(|| self.read(case, outcome))
    }

    fn read(&self, case: Case, outcome: Outcome) -> Run {
        let history = self.history(&outcome);
        Run::read(case, outcome, history.as_ref(), self.is_strict)
    }

    pub(super) fn history(&self, outcome: &Outcome) -> Option<History> {
        let path = self.results.path().join(outcome.history.as_ref()?);
        let (header, records) = history::read(&path).ok()?;
        Some((header, records.collect()))
    }

    pub(super) fn discard(&self, outcome: &Outcome) {
        if let Some((folder, _)) = outcome.history.as_ref().and_then(|it| it.rsplit_once('/')) {
            // It only saves room.
            let _ = self.results.remove(folder);
        }
    }

    pub(super) fn has_to_stop(&self) -> bool {
        self.pool.stop.is_cancelled() || self.pool.environments.trouble().is_some()
    }
}

/// The pool sizes its clusters by the plans that it is shown, and ours do not exist yet. A fault or a
/// cut can move any of them between the common cluster and one of its own.
fn outlines(plans: &[Plan]) -> Result<Vec<Case>> {
    let holds_scheduling = |plan: &Plan| {
        let mut steps = plan.all_steps().into_iter();
        steps.any(|it| matches!(&it.action, Action::Arm(gate) if gate.point == Point::Scheduling))
    };
    let mut steps = vec![
        Action::Observe(std::time::Duration::from_secs(1)),
        Action::Restart(Process::only(Component::Scheduler)),
    ];
    if plans.is_empty() || plans.iter().any(holds_scheduling) {
        let gate = Gate::new("gate", Point::Scheduling, Effect::Hold);
        steps.push(Action::Arm(gate));
    }
    let most = plans.iter().map(|it| it.nodes).max();
    let most = most.unwrap_or(super::generate::MOST_NODES);
    let mut outlines = Vec::new();
    for (nodes, step) in (1..=most).flat_map(|nodes| steps.iter().map(move |it| (nodes, it))) {
        let head = json!({"version": 1, "description": "outline", "nodes": nodes});
        let head = head.as_object().cloned().unwrap_or_default();
        let items = vec![step.clone().into()];
        outlines.push(Case::new("outline", Draft { head, items })?);
    }
    Ok(outlines)
}

//! Runs cases on the pool's clusters, and removes the results that nobody will read.

use std::path::{Path, PathBuf};

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::case::Case;
use super::draft::{Draft, Item};
use super::run::{History, Run};
use crate::error::{Exit, Result};
use crate::history;
use crate::invariant::{Invariant, Symptom};
use crate::report::{Outcome, Reservation};
use crate::runner::{self, Job, Pool};
use crate::scenario::{Plan, Point};

pub struct Lab {
    pub pool: Pool,
    pub(super) out: PathBuf,
    pub(super) jobs: usize,
    is_strict: bool,
    _folder: Reservation,
}

impl Lab {
    /// For cases that are made from `plans`, or with none for those of the generator.
    pub fn open(options: &runner::Options, plans: &[Plan], is_strict: bool) -> Result<Self> {
        let outlines = outlines(plans)?;
        let opened = Pool::with_its_folder(
            &options.strict_if(is_strict),
            outlines.iter().map(|it| &*it.plan),
        );
        if !opened.as_ref().is_err_and(|it| it.exit() == Exit::Usage) {
            let _ = std::fs::remove_file(options.out.join(super::findings::SUMMARY_FILE));
        }
        let (pool, _folder) = opened?;
        let (out, jobs) = (options.out.clone(), options.jobs());
        Ok(Self {
            pool,
            out,
            jobs,
            is_strict,
            _folder,
        })
    }

    /// It ends as soon as `ends_at` breaks.
    pub(super) async fn run(&self, name: String, case: Case, ends_at: Option<Invariant>) -> Run {
        let job = Job {
            name,
            ends_at: ends_at.map(|invariant| Symptom {
                invariant,
                words: "",
            }),
            ..Job::from(Plan::clone(&case.plan))
        };
        self.read(case, self.pool.run(&job).await)
    }

    /// Nothing if it was called off while it waited for its turn.
    pub(super) async fn run_unless(&self, call_off: CancellationToken, case: Case) -> Option<Run> {
        let job = Job {
            call_off,
            ..Job::from(Plan::clone(&case.plan))
        };
        let outcome = self.pool.run(&job).await;
        (outcome.history.is_some() || !job.call_off.is_cancelled())
            .then(|| self.read(case, outcome))
    }

    fn read(&self, case: Case, outcome: Outcome) -> Run {
        let history = self.history(&outcome);
        Run::read(case, outcome, history.as_ref(), self.is_strict)
    }

    pub(super) fn history(&self, outcome: &Outcome) -> Option<History> {
        let path = self.out.join(outcome.history.as_ref()?);
        let (header, records) = history::read(&path).ok()?;
        Some((header, records.collect()))
    }

    pub(super) fn discard(&self, outcome: &Outcome) {
        if let Some(folder) = outcome
            .history
            .as_ref()
            .and_then(|it| Path::new(it).parent())
        {
            let _ = std::fs::remove_dir_all(self.out.join(folder));
        }
    }

    pub(super) fn has_to_stop(&self) -> bool {
        self.pool.stop.is_cancelled() || self.pool.trouble().is_some()
    }
}

/// The pool sizes its clusters by the plans that it is shown, and ours do not exist yet. A fault or a
/// cut can move any of them between the common cluster and one of its own.
fn outlines(plans: &[Plan]) -> Result<Vec<Case>> {
    let holds_scheduling = |plan: &Plan| {
        let mut steps = plan.all_steps().into_iter();
        steps.any(|it| matches!(&it.action, crate::scenario::Action::Arm(gate) if gate.point == Point::Scheduling))
    };
    let mut steps = vec![
        Item::step("observe", json!("1s")),
        Item::step("restart", json!("scheduler")),
    ];
    if plans.is_empty() || plans.iter().any(holds_scheduling) {
        steps.push(Item::step(
            "hold",
            json!({"as": "gate", "scheduling": "attachment-pod"}),
        ));
    }
    let most = plans
        .iter()
        .map(|it| it.nodes)
        .max()
        .unwrap_or(super::generate::MOST_NODES);
    let mut outlines = Vec::new();
    for (nodes, step) in (1..=most).flat_map(|nodes| steps.iter().map(move |it| (nodes, it))) {
        let head = json!({"version": 1, "description": "outline", "nodes": nodes});
        let head = head.as_object().cloned().unwrap_or_default();
        outlines.push(Case::new(
            "outline",
            Draft {
                head,
                items: vec![step.clone()],
            },
        )?);
    }
    Ok(outlines)
}

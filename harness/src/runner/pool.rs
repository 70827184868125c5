//! Gives each trial a cluster and a turn.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use futures::future::OptionFuture;
use tokio::sync::{OnceCell, RwLock, Semaphore};
use tokio_util::sync::CancellationToken;

use super::capabilities::{Capabilities, fit, takes};
use super::environments::{Environments, take};
use super::job::Job;
use super::load::Throttle;
use super::options::{Options, solo_clusters};
use super::test_environment::TestEnvironment;
use super::trial;
use crate::console::{mention, warn};
use crate::error::{Doing, Error, Result};
use crate::report::{HISTORY_FILE, Outcome, UnderTest, Verdict};
use crate::results::Folder;
use crate::scenario::{Component, Plan, Process};
use crate::storage::Skip;
use crate::storage::{disks_of, volumes_of};
use crate::subject::{Choice, Defect, SubjectCapabilities};
use crate::system::{digest_of, lock};

/// A trial with more takes several turns, or it would starve those beside it.
const VOLUMES_PER_TURN: usize = 8;

pub struct Pool {
    options: Options,
    subject: Choice,
    capabilities: Capabilities,
    pub environments: Environments,
    /// For the common cluster, and for each solo cluster.
    nodes: (usize, usize),
    /// These go in before any trial runs, since each means a restart.
    common_gates: BTreeSet<Process>,
    pub stop: CancellationToken,
    turns: Semaphore,
    throttle: Throttle,
    queue: tokio::sync::Mutex<()>,
    solo_turns: Semaphore,
    /// Written by a disruptive trial, where there is only the common cluster.
    exclusion: RwLock<()>,
    common: OnceCell<Arc<TestEnvironment>>,
    /// Solo clusters that no trial is using.
    idle: Mutex<Vec<Arc<TestEnvironment>>>,
}

impl Pool {
    /// `plans` show what the clusters must offer.
    pub fn new<'a>(options: Options, plans: impl IntoIterator<Item = &'a Plan>) -> Result<Self> {
        let storage = Arc::new(options.storage.load()?);
        let subject = options.subject.choose()?;
        let of_subject = SubjectCapabilities::of(&subject);
        if let Some(defect) = options.defect
            && !takes(defect, &of_subject, &storage)
        {
            let why = match defect {
                Defect::Driver(_) => "the loop driver's: leave out the options that choose another",
                Defect::Reference(_) => "the reference's: leave out --subject",
            };
            return Err(Error::Usage(format!("that defect is {why}")));
        }
        let capabilities = Capabilities {
            subject: of_subject,
            cluster: options.cluster.capabilities()?,
            storage: storage.clone(),
        };
        if let Some(note) = options.why_fewer_jobs() {
            mention(note);
        }
        crate::cluster::environment::allow_open_files(options.jobs())?;
        let (mut nodes, mut common_gates) = ((1, 1), BTreeSet::new());
        let mut modes = BTreeSet::new();
        let can_run = |plan: &&Plan| capabilities.check_without_storage(plan).is_ok();
        for plan in plans.into_iter().filter(can_run) {
            let most = match capabilities.cluster.multiplies && capabilities.is_disrupted_by(plan) {
                true => &mut nodes.1,
                false => &mut nodes.0,
            };
            *most = plan.nodes.max(*most);
            let plain = plan.volumes.values().filter(|it| it.parameters.is_empty());
            modes.extend(plain.map(|it| it.mode));
            let is_common = |it: &Process| it.component.is_shared() && !plan.is_disruptive();
            common_gates.extend(plan.gated().into_iter().filter(is_common));
        }
        let environments = Environments::new(&options, &subject, storage, modes);
        let solo_turns = solo_clusters(options.jobs());
        Ok(Self {
            stop: environments.stop.clone(),
            environments,
            turns: Semaphore::new(options.jobs()),
            throttle: Throttle::new(options.least_jobs()),
            solo_turns: Semaphore::new(solo_turns),
            options,
            subject,
            capabilities,
            nodes,
            common_gates,
            exclusion: RwLock::default(),
            common: OnceCell::new(),
            queue: Default::default(),
            idle: Mutex::default(),
        })
    }

    pub fn under_test(&self) -> Result<UnderTest> {
        let virt_controller = match &self.subject {
            Choice::VirtController(program) => Some(digest_of(program)?),
            Choice::Reference | Choice::Installed => None,
        };
        Ok(UnderTest {
            subject: self.subject.name(),
            virt_controller,
            defect: self.options.defect.map(|it| it.to_string()),
            storage: self.capabilities.storage.digest()?,
            cluster: self.options.cluster.digest()?,
        })
    }

    /// As far as that is known before a cluster starts.
    pub fn will_skip(&self, job: &Job) -> bool {
        self.capabilities.check(job).is_err()
    }

    /// Turns are given in the order in which they are asked for. This order leaves no cluster idle.
    pub fn order(&self, jobs: &mut [Job]) {
        let can = &self.capabilities;
        jobs.sort_by_cached_key(|Job { plan, .. }| {
            let is_late = can.is_disrupted_by(plan) != can.cluster.multiplies;
            // Its clients may still be backing off when the next trial begins.
            let crashes_api = plan.needs.crashes.contains(&Component::ApiServer);
            // A long wait costs nothing beside other trials, and all of its time at the run's end.
            (is_late, crashes_api, Reverse(plan.time_observing()))
        });
    }

    pub async fn run(&self, job: &Job, results: &Folder) -> Outcome {
        let job = &Job {
            defect: job.defect.or(self.options.defect),
            ..job.clone()
        };
        if let Err(skip) = self.capabilities.check(job) {
            return job.skipped(skip);
        }
        let outcome = self.run_in_turn(job, results).await;
        outcome.unwrap_or_else(|error| match self.common.get().map(|env| fit(job, env)) {
            // A run that ends early has missed nothing by a trial that does not apply.
            Some(Err(skip @ Skip::Inapplicable(_))) => job.skipped(skip),
            _ => job.unjudged(Verdict::Inconclusive, error.explain()),
        })
    }

    async fn run_in_turn(&self, job: &Job, results: &Folder) -> Result<Outcome> {
        let is_disruptive = self.capabilities.is_disrupted_by(&job.plan);
        if is_disruptive && self.capabilities.cluster.multiplies {
            let _solo = self.solo_turns.acquire().await;
            let _turn = self.turns.acquire().await;
            self.may_begin(job)?;
            let idle = lock(&self.idle).pop();
            let env = match idle {
                Some(env) => env,
                None => self.environments.open(self.nodes.1).await?,
            };
            let outcome = self.run_on(&env, job, results).await;
            match self.check(&env, job).await {
                Ok(()) => lock(&self.idle).push(env),
                Err(error) => warn(format_args!(
                    "{}; a new cluster takes its place",
                    error.explain()
                )),
            }
            return outcome;
        }
        // Only one trial queues for a turn here, so that a solo cluster is not left idle behind them all.
        let queue = self.queue.lock().await;
        let weight =
            (job.plan.volumes.len().div_ceil(VOLUMES_PER_TURN)).clamp(1, self.options.jobs());
        let _turns = self.turns.acquire_many(weight as u32).await;
        drop(queue);
        let _exclusion = match is_disruptive {
            true => (Some(self.exclusion.write().await), None),
            false => (None, Some(self.exclusion.read().await)),
        };
        let env = self.common.get_or_try_init(|| self.open_common()).await?;
        let outcome = self.run_on(env, job, results).await;
        if is_disruptive {
            let _ = env.health.depends_on(self.check(env, job).await);
        }
        outcome
    }

    /// What a trial has spoilt would be held against the next.
    async fn check(&self, env: &TestEnvironment, job: &Job) -> Result {
        let recovered = tokio::select! {
            recovered = env.recovers() => recovered,
            _ = env.health.breaks() => Ok(()),
            () = self.stop.cancelled() => Ok(()),
        };
        let doing = format!("use the cluster again after trial {}", job.name);
        recovered.doing(doing)
    }

    async fn run_on(&self, env: &Arc<TestEnvironment>, job: &Job, out: &Folder) -> Result<Outcome> {
        self.environments.may_go_on()?;
        out.begin()?;
        let job = &match fit(job, env) {
            Ok(job) => job,
            Err(skip) => return Ok(job.skipped(skip)),
        };
        let disks = disks_of(&job.plan).min(env.storage.capabilities.room.unwrap_or(0));
        let _volumes = take(&self.environments.volumes, volumes_of(&job.plan)).await?;
        let _slots = take(&env.storage.slots, disks).await?;
        let _pods = OptionFuture::from(env.pod_slots.as_ref().map(|it| it.take(&job.plan))).await;
        let _inside = (job.call_off.run_until_cancelled(self.throttle.enter())).await;
        self.may_begin(job)?;
        self.environments.note_tested(env, &job.plan);
        let began = Instant::now();
        let ended = trial::run(env, job, &self.options, out).await?;
        let history = out.path().join(job.folder()).join(HISTORY_FILE);
        let outcome = job.judged(ended.judgement, began.elapsed());
        if let Err(error) = ended.saved {
            self.environments.note_unsaved(error);
        }
        if ended.has_left_volumes {
            let limits = self.environments.volumes.iter().chain(&env.storage.slots);
            limits.for_each(Semaphore::close);
        }
        if ended.is_kept {
            self.environments.keep(env);
        }
        Ok(outcome.with_story(&history))
    }

    fn may_begin(&self, job: &Job) -> Result {
        match job.call_off.is_cancelled() {
            true => Err(Error::Stopped),
            false => self.environments.may_go_on(),
        }
    }

    async fn open_common(&self) -> Result<Arc<TestEnvironment>> {
        let env = self.environments.open(self.nodes.0).await?;
        for process in &self.common_gates {
            let gated = env.probed.unless_overdue(env.gate(*process)).await?;
            env.health.depends_on(gated)?;
        }
        Ok(env)
    }
}

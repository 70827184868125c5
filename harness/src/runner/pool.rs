//! Gives each trial a cluster and a turn.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tokio::sync::{OnceCell, RwLock, Semaphore};
use tokio_util::sync::CancellationToken;

use super::environments::{Environments, take};
use super::job::{Job, obstacle};
use super::load::Admission;
use super::options::{JOBS_PER_CORE, Options};
use super::test_environment::TestEnvironment;
use super::trial::{self, Setting};
use crate::cluster::ClusterCapabilities;
use crate::error::{Error, Result};
use crate::report::{HISTORY_FILE, Outcome, UnderTest, Verdict};
use crate::results::Folder;
use crate::scenario::{Feature, Plan};
use crate::storage::{Skip, Spec, disks_of, volumes_of};
use crate::subject::{Choice, Defect};
use crate::system::{digest_of, lock};

/// Each cluster takes over half a GiB.
const MOST_SOLO_CLUSTERS: usize = 4;
/// A trial with more takes several turns, or it would starve those beside it.
const VOLUMES_PER_TURN: usize = 8;

pub struct Pool {
    options: Options,
    subject: Choice,
    capabilities: ClusterCapabilities,
    storage: Arc<Spec>,
    pub environments: Environments,
    /// For the common cluster, and for each solo cluster.
    nodes: (usize, usize),
    /// These go in before any trial runs, since each means a restart.
    common_gates: BTreeSet<crate::scenario::Process>,
    pub stop: CancellationToken,
    turns: Semaphore,
    admission: Admission,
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
        if matches!(options.defect, Some(Defect::Driver(_))) && !storage.is_loop() {
            return Err(Error::Usage(
                "that defect is the loop driver's: leave out the options that choose another"
                    .to_owned(),
            ));
        }
        let subject = options.subject.choose()?;
        if matches!(options.defect, Some(Defect::Reference(_))) && subject != Choice::Reference {
            return Err(Error::Usage(
                "that defect is the reference's: leave out --subject".to_owned(),
            ));
        }
        let capabilities = options.cluster.capabilities()?;
        crate::cluster::environment::allow_open_files(options.jobs())?;
        let (mut nodes, mut common_gates) = ((1, 1), BTreeSet::new());
        for plan in plans
            .into_iter()
            .filter(|plan| obstacle(plan, &subject, &capabilities).is_none())
        {
            let most = if capabilities.multiplies && subject.is_disrupted_by(plan) {
                &mut nodes.1
            } else {
                &mut nodes.0
            };
            *most = plan.nodes.max(*most);
            common_gates.extend(
                plan.gated()
                    .into_iter()
                    .filter(|it| it.component.is_shared() && !plan.is_disruptive()),
            );
        }
        let stop = CancellationToken::new();
        Ok(Self {
            environments: Environments::new(
                options.clone(),
                subject.clone(),
                storage.clone(),
                stop.clone(),
            ),
            turns: Semaphore::new(options.jobs()),
            admission: Admission::new(options.least_jobs()),
            solo_turns: Semaphore::new(
                options
                    .jobs()
                    .div_ceil(JOBS_PER_CORE)
                    .min(MOST_SOLO_CLUSTERS),
            ),
            options,
            subject,
            capabilities,
            storage,
            nodes,
            common_gates,
            stop,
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
            storage: self.storage.digest()?,
            cluster: self.options.cluster.digest()?,
        })
    }

    /// Why a job will be skipped, as far as that is known before a cluster starts.
    pub fn obstacle(&self, job: &Job) -> Option<Skip> {
        let of_the_run = match job.defect {
            Some(Defect::Driver(_)) if !self.storage.is_loop() => {
                Some("its defect is the loop driver's".to_owned())
            }
            Some(Defect::Reference(_)) if self.subject != Choice::Reference => {
                Some("its defect is the reference's".to_owned())
            }
            _ => obstacle(&job.plan, &self.subject, &self.capabilities),
        };
        (self.storage.obstacle(&job.plan)).or(of_the_run.map(Skip::Untestable))
    }

    /// Turns are given in the order in which they are asked for. This order leaves no cluster idle.
    pub fn order(&self, jobs: &mut [Job]) {
        jobs.sort_by_cached_key(|job| {
            // Its clients may still be backing off when the next trial begins.
            let crashes_api = job
                .plan
                .needs
                .crashes
                .contains(&crate::scenario::Component::ApiServer);
            (
                self.subject.is_disrupted_by(&job.plan) != self.capabilities.multiplies,
                crashes_api,
                // A long wait costs nothing beside other trials, and all of its time at the run's end.
                Reverse(job.plan.time_observing()),
            )
        });
    }

    pub async fn run(&self, job: &Job, results: &Folder) -> Outcome {
        let job = &Job {
            defect: job.defect.or(self.options.defect),
            ..job.clone()
        };
        match self.obstacle(job) {
            Some(obstacle) => skipped(job, obstacle),
            None => self
                .run_in_turn(job, results)
                .await
                .unwrap_or_else(|error| job.unjudged(Verdict::Inconclusive, error.explain())),
        }
    }

    async fn run_in_turn(&self, job: &Job, results: &Folder) -> Result<Outcome> {
        let is_disruptive = self.subject.is_disrupted_by(&job.plan);
        if is_disruptive && self.capabilities.multiplies {
            let _solo = self.solo_turns.acquire().await;
            let _turn = self.turns.acquire().await;
            self.may_begin(job)?;
            let idle = lock(&self.idle).pop();
            let env = match idle {
                Some(env) => env,
                None => self.environments.open(self.nodes.1).await?,
            };
            let outcome = self.run_on(&env, job, results).await;
            lock(&self.idle).push(env);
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
        self.run_on(
            self.common.get_or_try_init(|| self.open_common()).await?,
            job,
            results,
        )
        .await
    }

    async fn run_on(
        &self,
        env: &Arc<TestEnvironment>,
        job: &Job,
        results: &Folder,
    ) -> Result<Outcome> {
        self.environments.may_go_on()?;
        results.begin()?;
        if let Some(obstacle) = env.obstacle(&job.plan, &self.subject) {
            return Ok(skipped(job, obstacle));
        }
        let limit = env.storage.capabilities.room;
        let job = &match self.fit_to(limit, job) {
            Ok(job) => job,
            Err(obstacle) => return Ok(skipped(job, obstacle)),
        };
        let disks = disks_of(&job.plan).min(limit.unwrap_or(0));
        let _volumes = take(self.environments.volumes.as_ref(), volumes_of(&job.plan)).await?;
        let _slots = take(env.storage.slots.as_ref(), disks).await?;
        let _inside = job
            .call_off
            .run_until_cancelled(self.admission.enter())
            .await;
        self.may_begin(job)?;
        let began = Instant::now();
        let setting = Setting {
            results,
            subject: &self.subject,
            timeout_scale: self.options.timeout_scale,
            keep: self.options.keep,
            is_strict: self.options.is_strict,
            stop: &self.stop,
        };
        let ended = trial::run(env.clone(), job, &setting).await?;
        let outcome = job
            .judged(ended.judgement, began.elapsed())
            .with_story(&results.path().join(job.folder()).join(HISTORY_FILE));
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
        Ok(outcome)
    }

    /// A plan that counts on the driver's volume limit is expanded again with it.
    fn fit_to(&self, limit: Option<usize>, job: &Job) -> Result<Job, Skip> {
        let Some(limit) = limit.filter(|_| job.plan.needs.features.contains(&Feature::VolumeLimit))
        else {
            return Ok(job.clone());
        };
        let plan = Arc::new(
            job.plan
                .with_volume_limit(limit)
                .map_err(Skip::Inapplicable)?,
        );
        (self.storage.obstacle(&plan)).map_or(
            Ok(Job {
                plan,
                ..job.clone()
            }),
            Err,
        )
    }

    fn may_begin(&self, job: &Job) -> Result {
        match job.call_off.is_cancelled() {
            true => Err(Error::Reported(super::STOPPED.to_owned())),
            false => self.environments.may_go_on(),
        }
    }

    async fn open_common(&self) -> Result<Arc<TestEnvironment>> {
        let env = self.environments.open(self.nodes.0).await?;
        for process in &self.common_gates {
            (env.probed.unless_overdue(env.gate(*process)).await?)
                .inspect_err(|error| env.router.mark_broken(error.explain()))?;
        }
        Ok(env)
    }
}

fn skipped(job: &Job, obstacle: Skip) -> Outcome {
    let (inapplicable, why) = match obstacle {
        Skip::Inapplicable(why) => (true, why),
        Skip::Untestable(why) => (false, why),
    };
    Outcome {
        inapplicable,
        ..job.unjudged(Verdict::Skipped, why)
    }
}

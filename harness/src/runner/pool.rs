//! Gives each trial a cluster and a turn. Clusters are started when they are first needed.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tokio::sync::{OnceCell, RwLock, Semaphore};
use tokio_util::sync::CancellationToken;

use super::job::{Job, obstacle};
use super::load::Admission;
use super::options::{JOBS_PER_CORE, Options};
use super::test_environment::TestEnvironment;
use super::trial::{self, Setting};
use crate::cluster::{ClusterCapabilities, Shared};
use crate::console::mention;
use crate::error::{Error, Result};
use crate::progress::activity;
use crate::report::{Environment, HISTORY_FILE, Outcome, STORAGE_LOGS, UnderTest, Verdict};
use crate::results::Folder;
use crate::scenario::{Feature, Plan};
use crate::storage::{LOOP_DRIVER, Skip, Spec, disks_of, volumes_of};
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
    /// One for each volume that may exist, over all clusters.
    volumes: Option<Semaphore>,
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
    /// Clusters start one at a time, since starting takes all cores.
    opening: tokio::sync::Mutex<()>,
    earlier: Environment,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each with whether it is to be kept.
    envs: Vec<(Arc<TestEnvironment>, bool)>,
    idle: Vec<Arc<TestEnvironment>>,
    environment: Environment,
    /// Why no more trials can run.
    trouble: Option<String>,
    /// The first result that could not be saved.
    unsaved: Option<Error>,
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
        Ok(Self {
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
            volumes: storage.most_volumes.map(Semaphore::new),
            storage,
            nodes,
            common_gates,
            stop: CancellationToken::new(),
            exclusion: RwLock::default(),
            common: OnceCell::new(),
            queue: Default::default(),
            opening: Default::default(),
            earlier: Environment::default(),
            state: Mutex::default(),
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

    /// No trial begins on a cluster with another release or driver than `earlier`.
    pub fn must_match(&mut self, earlier: Environment) {
        self.earlier = earlier;
    }

    pub fn mismatch(&self) -> Option<String> {
        self.earlier.mismatch(&self.environment())
    }

    /// Where a vendor's driver has its log saved, for a check that nothing is in the way.
    pub fn first_log(&self, results: &Folder) -> Option<String> {
        let folder = storage_logs(results).next();
        Some(format!(
            "{}/driver.log",
            folder.filter(|_| !self.storage.is_loop())?
        ))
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
            let idle = lock(&self.state).idle.pop();
            let env = match idle {
                Some(env) => env,
                None => self.open(self.nodes.1).await?,
            };
            let outcome = self.run_on(&env, job, results).await;
            lock(&self.state).idle.push(env);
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
        self.may_go_on()?;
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
        let _volumes = take(self.volumes.as_ref(), volumes_of(&job.plan)).await?;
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
            lock(&self.state).unsaved.get_or_insert(error);
        }
        if ended.has_left_volumes {
            let limits = self.volumes.iter().chain(&env.storage.slots);
            limits.for_each(Semaphore::close);
        }
        if ended.is_kept {
            lock(&self.state)
                .envs
                .iter_mut()
                .filter(|(it, _)| Arc::ptr_eq(it, env))
                .for_each(|(_, kept)| *kept = true);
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
            false => self.may_go_on(),
        }
    }

    fn may_go_on(&self) -> Result {
        match self.trouble() {
            Some(trouble) => Err(Error::Reported(trouble)),
            None if self.stop.is_cancelled() => Err(Error::Reported(super::STOPPED.to_owned())),
            None => Ok(()),
        }
    }

    /// Why the environment is of no use, if it is.
    pub fn trouble(&self) -> Option<String> {
        let state = lock(&self.state);
        state.trouble.clone().or_else(|| {
            state
                .envs
                .iter()
                .find_map(|(env, _)| env.router.why_broken())
        })
    }

    async fn open_common(&self) -> Result<Arc<TestEnvironment>> {
        let env = self.open(self.nodes.0).await?;
        for process in &self.common_gates {
            (env.probed.unless_overdue(env.gate(*process)).await?)
                .inspect_err(|error| env.router.mark_broken(error.explain()))?;
        }
        Ok(env)
    }

    async fn open(&self, nodes: usize) -> Result<Arc<TestEnvironment>> {
        let _opening = self.opening.lock().await;
        self.may_go_on()?;
        let opened = self.open_environment(nodes).await;
        opened.inspect_err(|error| {
            lock(&self.state).trouble = Some(error.explain()).filter(|_| !self.stop.is_cancelled())
        })
    }

    async fn open_environment(&self, nodes: usize) -> Result<Arc<TestEnvironment>> {
        self.stop
            .run_until_cancelled(self.options.cluster.fetch())
            .await
            .ok_or(Error::Interrupted)??;
        let (began, _starting) = (Instant::now(), activity("starting a cluster"));
        let cluster: Shared = self
            .options
            .cluster
            .open(nodes, &self.storage, &self.stop)
            .await?;
        let cluster_seconds = began.elapsed().as_secs_f64();
        let (scale, _storage) = (self.options.timeout_scale, activity("starting the storage"));
        let mut env = match TestEnvironment::open(
            cluster.clone(),
            &self.subject,
            &self.storage,
            scale,
            &self.stop,
        )
        .await
        {
            Ok(env) => env,
            Err(error) => return cluster.close().await.and(Err(error)),
        };
        let driver = &env.storage.driver;
        let environment = Environment {
            kubernetes: Some(env.probed.release.to_string()),
            cluster_seconds,
            driver: Some(crate::report::Driver {
                // Each cluster puts its own id in front, which would make any two runs differ.
                name: match driver.name.ends_with(&format!(".{LOOP_DRIVER}")) {
                    true => LOOP_DRIVER.to_owned(),
                    false => driver.name.clone(),
                },
                version: driver.version.clone(),
            }),
            undeleted: Vec::new(),
        };
        let warmed = match self.earlier.mismatch(&environment) {
            Some(why) => Err(Error::Usage(why)),
            None => match take(self.volumes.as_ref(), 1).await {
                Ok(_volume) => env.warm_up(scale).await,
                Err(error) => Err(error),
            },
        };
        let env = Arc::new(env);
        tokio::spawn(env.clone().watch_storage());
        let mut state = lock(&self.state);
        if state.envs.is_empty() {
            state.environment = environment;
        }
        state.envs.push((env.clone(), false));
        warmed.map(|()| env)
    }

    pub fn environment(&self) -> Environment {
        lock(&self.state).environment.clone()
    }

    /// Removes the clusters, or all that the run put into them.
    pub async fn close(&self, results: &Folder) -> Result {
        let _closing = activity("cleaning up");
        let envs = std::mem::take(&mut lock(&self.state).envs);
        let close = async |((env, is_kept), logs): (&(Arc<TestEnvironment>, bool), String)| {
            if *is_kept {
                // Dropping it would remove its backends.
                std::mem::forget(env.clone());
                return env.probed.cluster.keep().map(mention);
            }
            // A refused run changes nothing in the folder.
            if !self.storage.is_loop()
                && self.mismatch().is_none()
                && let Err(error) = env.save_storage_logs(results, &logs).await
            {
                lock(&self.state).unsaved.get_or_insert(error);
            }
            let undeleted = env.wind_up_storage().await;
            lock(&self.state).environment.undeleted.extend(undeleted);
            env.close_with_its_cluster().await
        };
        let closed =
            futures::future::join_all(envs.iter().zip(storage_logs(results)).map(close)).await;
        let closed = closed.into_iter().collect::<Result>();
        let undeleted = self.environment().undeleted;
        closed.map_err(|it| Error::Reported(self.storage.secrets.blank(&it.explain())))?;
        undeleted.is_empty().then_some(()).ok_or_else(|| {
            Error::unmet(
                format!(
                    "these volumes could not be deleted:\n    {}",
                    undeleted.join("\n    ")
                ),
                "delete them in your storage",
            )
        })?;
        lock(&self.state).unsaved.take().map_or(Ok(()), Err)
    }
}

/// A folder for each cluster, after those of earlier attempts.
fn storage_logs(results: &Folder) -> impl Iterator<Item = String> {
    let folders = (1..).map(|number| format!("{STORAGE_LOGS}/{number}"));
    folders.filter(|it| !results.has(it))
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

async fn take(
    limit: Option<&Semaphore>,
    count: usize,
) -> Result<Option<tokio::sync::SemaphorePermit<'_>>> {
    let Some(limit) = limit else { return Ok(None) };
    let taken = limit.acquire_many(count as u32).await.map(Some);
    taken.map_err(|_| {
        Error::Reported(
            "an earlier trial's volumes could not be deleted, and count against the driver's limit"
                .to_owned(),
        )
    })
}

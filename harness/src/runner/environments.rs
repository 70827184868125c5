//! A run's clusters, each with its storage and its subject: opened when one is needed, and closed at the end.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use futures::future::{join_all, try_join_all};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use super::closing::{close_with_its_cluster, delete_last_volumes};
use super::options::Options;
use super::test_environment::TestEnvironment;
use crate::console::mention;
use crate::error::{Error, Result};
use crate::progress::activity;
use crate::report::Tested;
use crate::report::{Environment, STORAGE_LOGS};
use crate::results::Folder;
use crate::scenario::{Binding, Mode, Plan};
use crate::storage::{LOOP_DRIVER, Spec};
use crate::storage::{describe_class, inventory};
use crate::subject::Choice;
use crate::system::lock;

pub struct Environments {
    options: Options,
    subject: Choice,
    storage: Arc<Spec>,
    /// Those that the warm-up tries.
    modes: BTreeSet<Mode>,
    pub(super) stop: CancellationToken,
    /// One for each volume that may exist, over all clusters.
    pub(super) volumes: Option<Semaphore>,
    /// Clusters start one at a time, since starting takes all cores.
    opening: tokio::sync::Mutex<()>,
    earlier: Environment,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each with whether it is to be kept.
    envs: Vec<(Arc<TestEnvironment>, bool)>,
    environment: Environment,
    /// Why no more trials can run.
    trouble: Option<String>,
    /// The first result that could not be saved.
    unsaved: Option<Error>,
}

impl Environments {
    pub fn new(
        options: &Options,
        subject: &Choice,
        storage: Arc<Spec>,
        modes: BTreeSet<Mode>,
    ) -> Self {
        Self {
            modes,
            volumes: storage.most_volumes.map(Semaphore::new),
            options: options.clone(),
            subject: subject.clone(),
            storage,
            stop: CancellationToken::new(),
            opening: Default::default(),
            earlier: Environment::default(),
            state: Mutex::default(),
        }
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
        let folder = storage_logs(results).next()?;
        (!self.storage.is_loop()).then(|| format!("{folder}/driver.log"))
    }

    /// It is not removed at the end.
    pub(super) fn keep(&self, env: &Arc<TestEnvironment>) {
        for (it, is_kept) in &mut lock(&self.state).envs {
            *is_kept |= Arc::ptr_eq(it, env);
        }
    }

    /// [`close`](Self::close) returns the first such error.
    pub(super) fn note_unsaved(&self, error: Error) {
        lock(&self.state).unsaved.get_or_insert(error);
    }

    pub(super) fn may_go_on(&self) -> Result {
        match self.trouble() {
            Some(trouble) => Err(Error::Reported(trouble)),
            None if self.stop.is_cancelled() => Err(Error::Stopped),
            None => Ok(()),
        }
    }

    /// Why the environment is of no use, if it is.
    pub fn trouble(&self) -> Option<String> {
        let state = lock(&self.state);
        let mut broken = state.envs.iter().flat_map(|it| it.0.health.why_broken());
        state.trouble.clone().or_else(|| broken.next())
    }

    pub(super) async fn open(&self, nodes: usize) -> Result<Arc<TestEnvironment>> {
        let _opening = self.opening.lock().await;
        self.may_go_on()?;
        self.open_environment(nodes).await.inspect_err(|error| {
            lock(&self.state).trouble = Some(error.explain()).filter(|_| !self.stop.is_cancelled())
        })
    }

    async fn open_environment(&self, nodes: usize) -> Result<Arc<TestEnvironment>> {
        let (options, storage, stop) = (&self.options, &self.storage, &self.stop);
        let fetched = stop.run_until_cancelled(options.cluster.fetch()).await;
        fetched.ok_or(Error::Interrupted)??;
        let (began, _starting) = (Instant::now(), activity("starting a cluster"));
        let placement = |client| crate::storage::placement(storage, client);
        let clear = |killed| super::leftovers::remove_or_warn(killed, storage);
        let cluster = options.cluster.open(nodes, placement, clear, stop).await?;
        let cluster_seconds = began.elapsed().as_secs_f64();
        let (scale, _storage) = (options.timeout_scale, activity("starting the storage"));
        let opened = TestEnvironment::open(cluster.clone(), &self.subject, storage, scale, stop);
        let mut env = match opened.await {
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
            ..Default::default()
        };
        let warmed = match self.earlier.mismatch(&environment) {
            Some(why) => Err(Error::Usage(why)),
            None => match take(
                &self.volumes,
                self.modes.len().clamp(1, storage.most_volumes.unwrap_or(1)),
            )
            .await
            {
                Ok(_volumes) => env.warm_up(&self.modes).await,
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

    /// For a trial that is about to begin.
    pub(super) fn note_tested(&self, env: &TestEnvironment, plan: &Plan) {
        let (storage, volumes) = (&env.storage, || plan.volumes.values());
        let blank = |text: &str| env.probed.secrets.blank_or_withhold(text);
        let class = |mode| describe_class(storage.classes.get(mode, Binding::Immediate), blank);
        let tested = Tested {
            classes: volumes().map(|it| (it.mode, class(it.mode))).collect(),
            sizes: volumes()
                .map(|it| storage.size(&it.size).to_owned())
                .collect(),
            nodes: plan.nodes,
            is_node_local: storage.capabilities.is_node_local,
            backend: inventory::view(storage),
        };
        let earlier = &mut lock(&self.state).environment.tested;
        *earlier = (earlier.take().into_iter().chain([tested])).reduce(Tested::unite);
    }

    /// What no trial can be named for. The loop driver names the claim of each of its volumes.
    async fn inspect_backend(&self, envs: &[(Arc<TestEnvironment>, bool)]) -> Result {
        let is_cut_short = self.stop.is_cancelled()
            || (envs.iter()).any(|(env, is_kept)| *is_kept || env.health.is_broken());
        let has_run = self.environment().tested.is_some() && !self.storage.is_loop();
        let envs = envs.iter().filter(|_| has_run && !is_cut_short);
        let added = try_join_all(envs.map(|(env, _)| inventory::added(&env.storage, &env.probed)));
        let added = added.await?.into_iter().flatten();
        // An installed driver may list the volumes of other clusters.
        let is_ours = self.storage.inventory.is_some() || self.storage.brings_its_driver();
        let environment = &mut lock(&self.state).environment;
        match is_ours && environment.undeleted.is_empty() {
            true => environment.left_in_backend.extend(added),
            false => environment.new_in_backend.extend(added),
        }
        Ok(())
    }

    pub fn environment(&self) -> Environment {
        lock(&self.state).environment.clone()
    }

    /// Removes the clusters, or all that the run put into them.
    pub async fn close(&self, results: &Folder) -> Result {
        let _closing = activity("cleaning up");
        let envs = std::mem::take(&mut lock(&self.state).envs);
        let empty = async |((env, _), logs): (&(Arc<TestEnvironment>, bool), String)| {
            // A refused run changes nothing in the folder.
            if !self.storage.is_loop()
                && self.mismatch().is_none()
                && let Err(error) = env.save_storage_logs(results, &logs).await
            {
                self.note_unsaved(error);
            }
            let undeleted = delete_last_volumes(env).await;
            lock(&self.state).environment.undeleted.extend(undeleted);
        };
        let with_logs = envs.iter().zip(storage_logs(results));
        join_all(with_logs.filter(|((_, is_kept), _)| !is_kept).map(empty)).await;
        // Clusters can share a backend, so each has deleted its volumes by now.
        let inspected = self
            .stop
            .run_until_cancelled(self.inspect_backend(&envs))
            .await;
        let close = async |(env, is_kept): &(Arc<TestEnvironment>, bool)| {
            if *is_kept {
                // Dropping it would remove its backends.
                std::mem::forget(env.clone());
                return env.probed.cluster.keep().map(mention);
            }
            close_with_its_cluster(env).await
        };
        let closed = join_all(envs.iter().map(close)).await;
        let closed: Result = closed.into_iter().chain(inspected).collect();
        let undeleted = self.environment().undeleted;
        closed.map_err(|it| Error::Reported(self.storage.secrets.blank(&it.explain())))?;
        if !undeleted.is_empty() {
            let list = undeleted.join("\n    ");
            let problem = format!("the clean-up left volumes behind\n    {list}");
            return Err(Error::unmet(problem, "delete them in your storage"));
        }
        lock(&self.state).unsaved.take().map_or(Ok(()), Err)
    }
}

/// A folder for each cluster, after those of earlier attempts.
fn storage_logs(results: &Folder) -> impl Iterator<Item = String> {
    let folders = (1..).map(|number| format!("{STORAGE_LOGS}/{number}"));
    folders.filter(|it| !results.has(it))
}

pub async fn take(limit: &Option<Semaphore>, count: usize) -> Result<Option<SemaphorePermit<'_>>> {
    let Some(limit) = limit else { return Ok(None) };
    let taken = limit.acquire_many(count as u32).await.map(Some);
    // It is closed only for this reason.
    let why =
        "an earlier trial's volumes could not be deleted, and count against the driver's limit";
    taken.map_err(|_| Error::failed("make room for volumes", why))
}

//! Gives each trial a cluster and a turn. Clusters are started when they are first needed.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tokio::sync::{OnceCell, RwLock, Semaphore};
use tokio_util::sync::CancellationToken;

use super::site::Site;
use super::trial::{self, Setting};
use crate::cluster::{self, Abilities, Shared};
use crate::error::{Error, Result};
use crate::invariant::{Symptom, Violation};
use crate::probe::Probe;
use crate::report::{Environment, Outcome, Verdict, folder_of};
use crate::scenario::{Plan, Subject};
use crate::subject::{Defect, DefectParser};
use crate::system::lock;

/// Most of a trial is waiting.
const JOBS_PER_CORE: usize = 4;
const MOST_JOBS: usize = 32;
/// Each cluster takes over half a GiB.
const MOST_SOLO_CLUSTERS: usize = 4;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "runner-options")]
pub struct Options {
    #[command(flatten)]
    pub cluster: cluster::Options,
    /// The hotplug implementation under test
    #[arg(long, env = "PLUGFEST_SUBJECT", value_name = "NAME", default_value = "reference", value_parser = parse_subject, help_heading = "Under test")]
    subject: Subject,
    /// Put a known bug back
    #[arg(long, env = "PLUGFEST_DEFECT", value_name = "NAME", value_parser = DefectParser, help_heading = "Under test")]
    pub defect: Option<Defect>,
    #[command(flatten)]
    storage: crate::storage::Options,
    /// How many trials run at once [default: 4 a core]
    #[arg(
        long,
        short,
        env = "PLUGFEST_JOBS",
        value_name = "N",
        help_heading = "Running"
    )]
    jobs: Option<NonZeroUsize>,
    /// The folder for the results
    #[arg(
        long,
        env = "PLUGFEST_OUT",
        value_name = "DIR",
        default_value = "plugfest-out",
        help_heading = "Running"
    )]
    pub out: PathBuf,
    /// Keep the cluster of a trial that fails
    #[arg(long, help_heading = "Running")]
    keep: bool,
    /// Multiply every time-out, for a slow machine or slow storage
    #[arg(long, env = "PLUGFEST_TIMEOUT_SCALE", value_name = "X", default_value = "1", value_parser = parse_scale, help_heading = "Running")]
    timeout_scale: f64,
}

fn parse_subject(text: &str) -> Result<Subject, &'static str> {
    (text
        .eq_ignore_ascii_case("reference")
        .then_some(Subject::Reference))
    .ok_or("expected `reference`")
}

fn parse_scale(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|scale: &f64| scale.is_finite() && *scale > 0.0)
        .ok_or("expected a number above 0")
}

impl Options {
    pub fn jobs(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        self.jobs
            .map_or((JOBS_PER_CORE * cores).min(MOST_JOBS), NonZeroUsize::get)
            .min(Semaphore::MAX_PERMITS)
    }
}

/// One run of a plan.
#[derive(Clone)]
pub struct Job {
    pub name: String,
    pub plan: Arc<Plan>,
    /// Without one of its own, it gets the run's.
    pub defect: Option<Defect>,
    /// The trial ends as soon as this shows.
    pub ends_at: Option<Symptom>,
}

impl Job {
    pub(super) fn has_shown_enough(&self, violations: &[Violation]) -> bool {
        self.ends_at.is_some_and(|it| it.is_among(violations))
    }
}

impl From<Plan> for Job {
    fn from(plan: Plan) -> Self {
        Self {
            name: plan.name.clone(),
            plan: Arc::new(plan),
            defect: None,
            ends_at: None,
        }
    }
}

/// Why a plan cannot run on such a cluster.
pub fn obstacle(plan: &Plan, abilities: &Abilities) -> Option<String> {
    let too_few = abilities.nodes.filter(|nodes| *nodes < plan.nodes);
    let too_few =
        too_few.map(|nodes| format!("it needs {} nodes, and the cluster has {nodes}", plan.nodes));
    let gates_kubernetes = plan.gated().iter().any(|it| it.component.is_shared());
    (too_few.or(abilities
        .gate_kubernetes
        .clone()
        .err()
        .filter(|_| gates_kubernetes)))
    .or(abilities
        .disrupt
        .clone()
        .err()
        .filter(|_| plan.is_disruptive()))
}

pub struct Pool {
    options: Options,
    abilities: Abilities,
    /// For the common cluster, and for each solo cluster.
    nodes: (usize, usize),
    /// These go in before any trial runs, since each means a restart.
    common_gates: BTreeSet<crate::scenario::Process>,
    pub stop: CancellationToken,
    turns: Semaphore,
    queue: tokio::sync::Mutex<()>,
    solo_turns: Semaphore,
    /// Written by a disruptive trial, where there is only the common cluster.
    exclusion: RwLock<()>,
    common: OnceCell<Arc<Site>>,
    /// Clusters start one at a time, since starting takes all cores.
    opening: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each with whether it is to be kept.
    sites: Vec<(Arc<Site>, bool)>,
    idle: Vec<Arc<Site>>,
    environment: Environment,
    /// Why no more trials can run.
    trouble: Option<String>,
}

impl Pool {
    /// `plans` show what the clusters must offer.
    pub fn new<'a>(options: Options, plans: impl IntoIterator<Item = &'a Plan>) -> Result<Self> {
        let abilities = options.cluster.abilities()?;
        let (mut nodes, mut common_gates) = ((1, 1), BTreeSet::new());
        for plan in plans
            .into_iter()
            .filter(|plan| obstacle(plan, &abilities).is_none())
        {
            let most = if abilities.multiplies && plan.is_disruptive() {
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
            solo_turns: Semaphore::new(
                options
                    .jobs()
                    .div_ceil(JOBS_PER_CORE)
                    .min(MOST_SOLO_CLUSTERS),
            ),
            options,
            abilities,
            nodes,
            common_gates,
            stop: CancellationToken::new(),
            exclusion: RwLock::default(),
            common: OnceCell::new(),
            queue: Default::default(),
            opening: Default::default(),
            state: Mutex::default(),
        })
    }

    pub fn abilities(&self) -> &Abilities {
        &self.abilities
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
                job.plan.is_disruptive() != self.abilities.multiplies,
                crashes_api,
            )
        });
    }

    pub async fn run(&self, job: &Job) -> Outcome {
        let job = &Job {
            defect: job.defect.or(self.options.defect),
            ..job.clone()
        };
        match obstacle(&job.plan, &self.abilities) {
            Some(why) => Outcome::unjudged(job, Verdict::Skipped, why),
            None => self.run_in_turn(job).await.unwrap_or_else(|error| {
                Outcome::unjudged(job, Verdict::Inconclusive, error.explain())
            }),
        }
    }

    async fn run_in_turn(&self, job: &Job) -> Result<Outcome> {
        let is_disruptive = job.plan.is_disruptive();
        if is_disruptive && self.abilities.multiplies {
            let _solo = self.solo_turns.acquire().await;
            let _turn = self.turns.acquire().await;
            let idle = lock(&self.state).idle.pop();
            let site = match idle {
                Some(site) => site,
                None => self.open(self.nodes.1).await?,
            };
            let outcome = self.run_on(&site, job).await;
            lock(&self.state).idle.push(site);
            return outcome;
        }
        // Only one trial queues for a turn here, so that a solo cluster is not left idle behind them all.
        let queue = self.queue.lock().await;
        let _turn = self.turns.acquire().await;
        drop(queue);
        let _exclusion = match is_disruptive {
            true => (Some(self.exclusion.write().await), None),
            false => (None, Some(self.exclusion.read().await)),
        };
        self.run_on(
            self.common.get_or_try_init(|| self.open_common()).await?,
            job,
        )
        .await
    }

    async fn run_on(&self, site: &Arc<Site>, job: &Job) -> Result<Outcome> {
        self.may_go_on()?;
        if let Some(why) = site.obstacle(&job.plan) {
            return Ok(Outcome::unjudged(job, Verdict::Skipped, why));
        }
        let (
            began,
            Options {
                keep,
                timeout_scale,
                ..
            },
        ) = (Instant::now(), self.options.clone());
        let setting = Setting {
            folder: &self.options.out.join(folder_of(&job.name)),
            subject: self.options.subject,
            timeout_scale,
            keep,
            stop: &self.stop,
        };
        let outcome = Outcome::judged(
            job,
            trial::run(site.clone(), job, &setting).await?,
            began.elapsed(),
        );
        if keep
            && matches!(outcome.verdict, Verdict::Failed | Verdict::Inconclusive)
            && !job.has_shown_enough(&outcome.violations)
            && !self.stop.is_cancelled()
        {
            lock(&self.state)
                .sites
                .iter_mut()
                .filter(|(it, _)| Arc::ptr_eq(it, site))
                .for_each(|(_, kept)| *kept = true);
        }
        Ok(outcome)
    }

    fn may_go_on(&self) -> Result {
        match self.trouble() {
            Some(trouble) => Err(Error::Reported(trouble)),
            None if self.stop.is_cancelled() => {
                Err(Error::Reported("the run was stopped".to_owned()))
            }
            None => Ok(()),
        }
    }

    /// Why the environment is of no use, if it is.
    pub fn trouble(&self) -> Option<String> {
        let state = lock(&self.state);
        state.trouble.clone().or_else(|| {
            state
                .sites
                .iter()
                .find_map(|(site, _)| site.board.why_broken())
        })
    }

    async fn open_common(&self) -> Result<Arc<Site>> {
        let site = self.open(self.nodes.0).await?;
        for process in &self.common_gates {
            site.gate(*process)
                .await
                .inspect_err(|error| site.board.mark_broken(error.explain()))?;
        }
        Ok(site)
    }

    async fn open(&self, nodes: usize) -> Result<Arc<Site>> {
        let _opening = self.opening.lock().await;
        self.may_go_on()?;
        let opened = self.open_site(nodes).await;
        opened.inspect_err(|error| {
            lock(&self.state).trouble = Some(error.explain()).filter(|_| !self.stop.is_cancelled())
        })
    }

    /// Only the downloads are cut short by a stop: a cluster that has begun to start must be removed.
    async fn open_site(&self, nodes: usize) -> Result<Arc<Site>> {
        self.stop
            .run_until_cancelled(self.options.cluster.fetch())
            .await
            .ok_or(Error::Interrupted)??;
        let began = Instant::now();
        let cluster: Shared = self.options.cluster.open(nodes).await?;
        let cluster_seconds = began.elapsed().as_secs_f64();
        let site = match Site::open(cluster.clone(), &self.options.storage).await {
            Ok(site) => Arc::new(site),
            Err(error) => return cluster.close().await.and(Err(error)),
        };
        let mut state = lock(&self.state);
        if state.sites.is_empty() {
            state.environment = Environment {
                kubernetes: Some(site.stage.release.to_string()),
                cluster_seconds,
                driver: Some(crate::report::Driver {
                    name: site.storage.driver.name.clone(),
                    version: site.storage.driver.version.clone(),
                }),
                undeleted: Vec::new(),
            };
        }
        state.sites.push((site.clone(), false));
        Ok(site)
    }

    pub fn environment(&self) -> Environment {
        lock(&self.state).environment.clone()
    }

    /// Removes the clusters, or all that the run put into them.
    pub async fn close(&self) -> Result {
        let sites = std::mem::take(&mut lock(&self.state).sites);
        let closed = futures::future::join_all(sites.iter().map(|(site, kept)| close(site, *kept)));
        closed.await.into_iter().collect()
    }
}

async fn close(site: &Site, is_kept: bool) -> Result {
    let (cluster, is_broken) = (&site.stage.cluster, site.board.why_broken().is_some());
    if is_kept {
        return cluster.keep().map(|how| eprintln!("{how}"));
    }
    if is_broken && !cluster.facts().is_throwaway {
        // Its trials could not clean up after themselves.
        site.stage.probes.iter().for_each(Probe::hang_up);
        return super::leftovers::remove(cluster.clone()).await;
    }
    let struck = site.close().await;
    cluster
        .close()
        .await
        .and(if is_broken { Ok(()) } else { struck })
}

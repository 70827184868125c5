//! `plugfest run`.

use std::num::NonZeroU16;
use std::time::Instant;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::selection::{Choice, Selection};
use super::{say, stop_on_signals};
use crate::error::{Error, Exit, Result};
use crate::report::{self, Outcome, Report, Scope, Statement, Verdict, terminal};
use crate::runner::{self, Job, Pool};

/// Each cluster puts its own id in front, which would make any two shards differ.
const LOOP_DRIVER: &str = "loop.plugfest.test";

#[derive(Debug, clap::Args)]
pub struct Options {
    #[command(flatten)]
    selection: Selection,
    /// Run each trial this many times
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU16,
    #[command(flatten)]
    runner: runner::Options,
    /// Known failures fail
    #[arg(long, help_heading = "Running")]
    strict: bool,
}

pub async fn run(options: Options) -> Result<Exit> {
    let Choice {
        plans,
        suite,
        other_shards,
    } = options.selection.choose()?;
    let is_about_profiles = plans.len() == suite.trials || !options.selection.profile.is_empty();
    let jobs = repeated(plans.into_iter().map(Job::from).collect(), options.repeat);
    let out = &options.runner.out;
    let mut finished = run_all(&options.runner, jobs, |outcome| {
        let outcome = if options.strict {
            outcome.without_known_failures()
        } else {
            outcome
        };
        say(terminal::line(&outcome));
        outcome
    })
    .await?;
    let stop = finished
        .was_stopped
        .then(|| "the run was stopped".to_owned());
    let scale = options.runner.timeout_scale;
    finished.report.scope = Some(Scope {
        suite,
        other_shards,
        timeout_scales: Vec::from_iter((scale != 1.0).then_some(scale)),
        troubles: stop.into_iter().chain(finished.troubles()).collect(),
    });
    let mut is_of_a_vendor = false;
    match &mut finished.report.environment.driver {
        Some(it) if it.name.ends_with(&format!(".{LOOP_DRIVER}")) => {
            it.name = LOOP_DRIVER.to_owned()
        }
        driver => is_of_a_vendor = driver.is_some(),
    }
    let report = &finished.report;
    say(terminal::failures(report, out, finished.trouble.as_deref()));
    let is_of_use = report.tests_a_profile() && (is_about_profiles || is_of_a_vendor);
    if let Some(statement) = Statement::of(report).filter(|_| is_of_use) {
        say(terminal::statement(&statement, out));
    }
    say(terminal::summary(report));
    let exit = finished.exit(report.exit());
    report.write(out).map(|()| exit)
}

pub fn repeated(jobs: Vec<Job>, times: NonZeroU16) -> Vec<Job> {
    let round = |round| {
        jobs.iter().cloned().map(move |job| Job {
            name: format!("{}::{round}", job.name),
            ..job
        })
    };
    match times.get() {
        1 => jobs,
        times => (1..=times).flat_map(round).collect(),
    }
}

pub struct Finished {
    pub report: Report,
    /// Why the environment was of no use.
    pub trouble: Option<String>,
    closed: Result,
    was_stopped: bool,
}

/// `on_outcome` sees each trial that ends, but not those that a broken environment or a stop undid.
pub async fn run_all(
    options: &runner::Options,
    mut jobs: Vec<Job>,
    on_outcome: impl Fn(Outcome) -> Outcome,
) -> Result<Finished> {
    let began = Instant::now();
    let pool = Pool::new(options.clone(), jobs.iter().map(|job| &*job.plan));
    // Even if no cluster can start, the last run's report must not be taken for this one's.
    if !matches!(pool, Err(Error::Usage(_) | Error::Scenarios(_))) {
        report::prepare(&options.out)?;
    }
    let pool = pool?;
    stop_on_signals(pool.stop.clone())?;
    pool.order(&mut jobs);
    let is_undone = |it: &Outcome| {
        it.verdict == Verdict::Inconclusive
            && (pool.stop.is_cancelled() || it.reason == pool.trouble())
    };
    let running: FuturesUnordered<_> = jobs.iter().map(|job| pool.run(job)).collect();
    let outcomes = running
        .map(|it| if is_undone(&it) { it } else { on_outcome(it) })
        .collect()
        .await;
    let (trouble, was_stopped, closed) =
        (pool.trouble(), pool.stop.is_cancelled(), pool.close().await);
    Ok(Finished {
        report: Report::new(pool.environment(), began.elapsed(), outcomes),
        trouble,
        closed,
        was_stopped,
    })
}

impl Finished {
    fn troubles(&self) -> Vec<String> {
        let closing = self.closed.as_ref().err().map(Error::explain);
        self.trouble.clone().into_iter().chain(closing).collect()
    }

    /// A failure outranks trouble with the environment, but that is always reported.
    pub fn exit(&self, verdict: Exit) -> Exit {
        let troubles = self.troubles();
        troubles
            .iter()
            .for_each(|trouble| eprintln!("error: {}", terminal::harmless(trouble)));
        match verdict {
            _ if self.was_stopped => Exit::Interrupted,
            Exit::Passed if !troubles.is_empty() => Exit::Inconclusive,
            verdict => verdict,
        }
    }
}

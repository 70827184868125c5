//! Runs a list of trials to its end, or to a signal or the deadline.

use std::num::NonZeroU16;
use std::path::Path;
use std::time::{Duration, Instant};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use indicatif::{ProgressBar, ProgressStyle};

use super::rerun::{self, Earlier};
use crate::console::{complain, say};
use crate::error::{Error, Exit, Result};
use crate::progress::BARS;
use crate::report::{
    JSON_FILE, JUNIT_FILE, Outcome, Report, STATEMENT_FILE, Scope, Verdict, files_of_trial,
    terminal,
};
use crate::results::{Folder, write_json, write_reports};
use crate::runner::{self, Job, Pool};
use crate::signals::stop_on_signals;

/// A run stops a tenth of its time before its deadline, but no sooner than this.
const MOST_RESERVE: Duration = Duration::from_secs(60);
/// A killed run's report lacks the verdicts of this long.
const BETWEEN_SAVES: Duration = Duration::from_secs(2);
const UNFINISHED: &str = "the run had not ended when this was written";

#[derive(Default)]
pub struct Batch {
    pub jobs: Vec<Job>,
    pub deadline: Option<Duration>,
    pub fail_fast: bool,
    pub scope: Option<Scope>,
    /// The run that this one completes.
    pub earlier: Option<Earlier>,
}

pub struct Finished {
    pub report: Report,
    /// Why the environment was of no use.
    pub trouble: Option<String>,
    /// That, and whatever else keeps the run from passing.
    errors: Vec<String>,
    was_interrupted: bool,
    pub results: Folder,
}

pub fn repeated(jobs: Vec<impl Into<Job>>, times: NonZeroU16) -> Vec<Job> {
    let jobs: Vec<Job> = jobs.into_iter().map(Into::into).collect();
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

impl Batch {
    /// `judge` sees each trial that ends, but not those that a broken environment or a stop undid.
    pub async fn run(
        mut self,
        options: &runner::Options,
        judge: impl Fn(Outcome) -> Outcome,
    ) -> Result<Finished> {
        let began = Instant::now();
        let (pool, results) = self.prepare(options)?;
        stop_on_signals(pool.stop.clone())?;
        pool.order(&mut self.jobs);
        let time = (self.deadline).map_or(Duration::MAX, |it| it - (it / 10).min(MOST_RESERVE));
        let alarm = tokio::time::sleep(time.saturating_sub(began.elapsed()));
        let mut stop = std::pin::pin!(pool.stop.run_until_cancelled(alarm).fuse());
        let mut outcomes = vec![None; self.jobs.len()];
        let so_far = |outcomes: &[Option<Outcome>]| {
            let report = self.report(&pool, began, outcomes, vec![UNFINISHED.into()], Vec::new());
            Some(report).filter(|_| !results.holds_an_earlier_report())
        };
        // The option that has stopped the run, if no signal did.
        let (progress, mut stopped_for) = (progress(self.jobs.len()), None);
        let (mut saves, mut saved) = (tokio::time::interval(BETWEEN_SAVES), None);
        let run = |(index, job)| pool.run(job, &results).map(move |it| (index, it));
        let mut running: FuturesUnordered<_> = self.jobs.iter().enumerate().map(run).collect();
        // A failure of these early writes shows again in the last one.
        while !running.is_empty() {
            tokio::select! {
                Some((index, mut outcome)) = running.next() => {
                    let is_undone = pool.stop.is_cancelled() || outcome.reason == pool.environments.trouble();
                    if outcome.verdict != Verdict::Inconclusive || !is_undone {
                        outcome = judge(outcome);
                        say(terminal::line(&outcome));
                    }
                    if self.fail_fast && outcome.verdict == Verdict::Failed && !running.is_empty() && !pool.stop.is_cancelled() {
                        stopped_for = Some("--fail-fast");
                        pool.stop.cancel();
                    }
                    progress.inc(1);
                    outcomes[index] = Some(outcome);
                }
                _ = saves.tick() => {
                    if results.has_begun() && saved.replace(running.len()) != Some(running.len()) {
                        let _ = so_far(&outcomes).map(|it| write_json(&results, "", &it));
                    }
                }
                slept = &mut stop => {
                    stopped_for = stopped_for.or(slept.map(|()| "its --deadline"));
                    pool.stop.cancel();
                    // Whoever stops a run may not wait for its clean-up.
                    let _ = so_far(&outcomes).map(|it| write_reports(&results, "", &it));
                }
            }
        }
        drop(running);
        progress.finish_and_clear();
        let (trouble, was_stopped) = (pool.environments.trouble(), pool.stop.is_cancelled());
        // Every trial may have been skipped, which is a result too.
        let begun = (trouble.is_none() && !was_stopped).then(|| results.begin());
        if self.deadline.is_some() {
            let _ = so_far(&outcomes).map(|it| write_reports(&results, "", &it));
        }
        let hurry = async {
            if !was_stopped {
                stop.await;
                pool.stop.cancel();
            }
            std::future::pending().await
        };
        let closed = tokio::select! { closed = pool.environments.close(&results) => closed, never = hurry => never };
        if let Some(why) = pool.environments.mismatch() {
            return closed.and(rerun::refuse(why));
        }
        let stopped = was_stopped.then(|| match stopped_for {
            Some(option) => format!("{} for {option}", Error::Stopped),
            None => Error::Stopped.to_string(),
        });
        let never_began = trouble.clone().filter(|_| !results.has_begun());
        let interruptions = stopped.iter().cloned().chain(never_began).collect();
        let failures = begun.into_iter().chain([closed]).filter_map(Result::err);
        let failures = failures.map(|it| it.explain());
        let troubles = Vec::from_iter(stopped.into_iter().chain(trouble.clone()).chain(failures));
        let was_interrupted = was_stopped && stopped_for.is_none();
        Ok(Finished {
            errors: troubles[usize::from(was_interrupted)..].to_vec(),
            report: self.report(&pool, began, &outcomes, troubles, interruptions),
            trouble,
            was_interrupted,
            results,
        })
    }

    /// Refuses what would lose a file or mix two runs' results, before anything is changed.
    fn prepare(&mut self, options: &runner::Options) -> Result<(Pool, Folder)> {
        let mut pool = Pool::new(options.clone(), self.jobs.iter().map(|job| &*job.plan))?;
        if let Some(scope) = &mut self.scope {
            let ours = pool.under_test()?;
            (self.earlier.iter()).try_for_each(|it| it.must_have_tested(&ours))?;
            scope.under_test = vec![ours];
        }
        let results = Folder::reserve(&options.out)?;
        let inputs = self.jobs.iter().map(|it| Path::new(&it.plan.source.label));
        match &self.earlier {
            Some(earlier) => {
                let environment = earlier.report.environment.clone();
                pool.environments.must_match(environment);
                results.adopt(JSON_FILE);
                results.protect(inputs);
            }
            None => results.replace_results(inputs),
        }
        let reports = [JSON_FILE, JUNIT_FILE].into_iter();
        let reports = reports.chain(self.scope.as_ref().map(|_| STATEMENT_FILE));
        let trials = self.jobs.iter().flat_map(|it| files_of_trial(&it.folder()));
        let files = reports.map(str::to_owned).chain(trials);
        results.must_allow(files.chain(pool.environments.first_log(&results)))?;
        Ok((pool, results))
    }

    fn report(
        &self,
        pool: &Pool,
        began: Instant,
        outcomes: &[Option<Outcome>],
        troubles: Vec<String>,
        interruptions: Vec<String>,
    ) -> Report {
        let outcomes = self.jobs.iter().zip(outcomes).map(|(job, outcome)| {
            let open = || job.unjudged(Verdict::Inconclusive, Error::Stopped.to_string());
            outcome.clone().unwrap_or_else(open)
        });
        let environment = pool.environments.environment();
        let mut report = Report::new(environment, began.elapsed(), outcomes.collect());
        report.scope = self.scope.clone().map(|it| Scope {
            troubles,
            interruptions,
            ..it
        });
        match &self.earlier {
            Some(earlier) => earlier.report.clone().completed_by(report),
            None => report,
        }
    }
}

/// It shows only on a terminal.
fn progress(trials: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{elapsed_precise} {bar:30} {pos} of {len} trials");
    let style = style.unwrap_or(ProgressStyle::default_bar());
    let bar = BARS.add(ProgressBar::new(trials as u64).with_style(style));
    bar.enable_steady_tick(Duration::from_secs(1));
    bar
}

impl Finished {
    /// Writes the reports. A failure outranks trouble with that or with the environment, but the
    /// trouble is always reported.
    pub fn conclude(&self, verdict: Exit) -> Exit {
        let write = || write_reports(&self.results, "", &self.report);
        let unwritten = self.results.conclude(write).err().map(|it| it.explain());
        let unmet = self.report.scope.iter().flat_map(|it| &it.unmet);
        let errors: Vec<_> = self.errors.iter().chain(unmet).chain(&unwritten).collect();
        errors.iter().for_each(complain);
        match verdict {
            _ if self.was_interrupted => Exit::Interrupted,
            Exit::Passed if !errors.is_empty() => Exit::Inconclusive,
            verdict => verdict,
        }
    }
}

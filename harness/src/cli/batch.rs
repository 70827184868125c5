//! Runs a list of trials to its end, or to a signal or the deadline.

use std::collections::BTreeSet;
use std::num::NonZeroU16;
use std::path::Path;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use indicatif::{ProgressBar, ProgressStyle};

use crate::console::{complain, say};
use crate::error::{Exit, Result};
use crate::report::{Outcome, Report, Reservation, Scope, Verdict, terminal};
use crate::runner::{self, Job, Pool, STOPPED};
use crate::signals::stop_on_signals;
use crate::storage::LOOP_DRIVER;

/// A run stops a tenth of its time before its deadline, but no sooner than this.
const MOST_RESERVE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Batch {
    pub jobs: Vec<Job>,
    pub deadline: Option<Duration>,
    pub scope: Option<Scope>,
}

pub struct Finished {
    pub report: Report,
    /// Why the environment was of no use.
    pub trouble: Option<String>,
    /// That, and whatever else keeps the run from passing.
    errors: Vec<String>,
    was_interrupted: bool,
    _folder: Reservation,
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

impl Batch {
    /// `judge` sees each trial that ends, but not those that a broken environment or a stop undid.
    pub async fn run(
        mut self,
        options: &runner::Options,
        judge: impl Fn(Outcome) -> Outcome,
    ) -> Result<Finished> {
        let began = Instant::now();
        let (pool, _folder) =
            Pool::with_its_folder(options, self.jobs.iter().map(|job| &*job.plan))?;
        stop_on_signals(pool.stop.clone())?;
        pool.order(&mut self.jobs);
        // Whoever stops a run may not wait for its clean-up.
        let save_early = |outcomes: &[Outcome]| {
            let troubles = vec!["the run had not ended when this was written".to_owned()];
            let _ = self
                .report(&pool, began, outcomes.to_vec(), troubles)
                .write(&options.out);
        };
        let (progress, mut outcomes) = (progress(self.jobs.len()), Vec::new());
        let mut running: FuturesUnordered<_> = self.jobs.iter().map(|job| pool.run(job)).collect();
        let time = self
            .deadline
            .map_or(Duration::MAX, |it| it - (it / 10).min(MOST_RESERVE));
        let mut stop = std::pin::pin!(pool.stop.run_until_cancelled(tokio::time::sleep(time)));
        let mut is_late = None;
        while !running.is_empty() {
            tokio::select! {
                Some(mut outcome) = running.next() => {
                    let is_undone = pool.stop.is_cancelled() || outcome.reason == pool.trouble();
                    if outcome.verdict != Verdict::Inconclusive || !is_undone {
                        outcome = judge(outcome);
                        say(terminal::line(&outcome));
                    }
                    progress.inc(1);
                    outcomes.push(outcome);
                }
                slept = &mut stop, if is_late.is_none() => {
                    is_late = Some(slept.is_some());
                    pool.stop.cancel();
                    save_early(&outcomes);
                }
            }
        }
        progress.finish_and_clear();
        if self.deadline.is_some() {
            save_early(&outcomes);
        }
        let (trouble, is_late) = (pool.trouble(), is_late == Some(true));
        let was_interrupted = pool.stop.is_cancelled() && !is_late;
        let late = is_late.then(|| format!("{STOPPED} for its --deadline"));
        let closing = pool.close().await.err().map(|it| it.explain());
        let errors: Vec<_> = [late, trouble.clone(), closing]
            .into_iter()
            .flatten()
            .collect();
        let stopped = was_interrupted.then(|| STOPPED.to_owned());
        let troubles = stopped.into_iter().chain(errors.clone()).collect();
        Ok(Finished {
            report: self.report(&pool, began, outcomes, troubles),
            trouble,
            errors,
            was_interrupted,
            _folder,
        })
    }

    fn report(
        &self,
        pool: &Pool,
        began: Instant,
        mut outcomes: Vec<Outcome>,
        troubles: Vec<String>,
    ) -> Report {
        let ended: BTreeSet<_> = outcomes.iter().map(|it| it.name.clone()).collect();
        let open = self.jobs.iter().filter(|it| !ended.contains(&it.name));
        outcomes.extend(
            open.map(|it| Outcome::unjudged(it, Verdict::Inconclusive, STOPPED.to_owned())),
        );
        let mut report = Report::new(pool.environment(), began.elapsed(), outcomes);
        // Each cluster puts its own id in front, which would make any two shards differ.
        if let Some(driver) = &mut report.environment.driver
            && driver.name.ends_with(&format!(".{LOOP_DRIVER}"))
        {
            driver.name = LOOP_DRIVER.to_owned();
        }
        report.scope = self.scope.clone().map(|it| Scope { troubles, ..it });
        report
    }
}

/// It shows only on a terminal.
fn progress(trials: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{elapsed_precise} {bar:30} {pos} of {len} trials");
    let bar =
        ProgressBar::new(trials as u64).with_style(style.unwrap_or(ProgressStyle::default_bar()));
    let bar = crate::progress::BARS.add(bar);
    bar.enable_steady_tick(Duration::from_secs(1));
    bar
}

impl Finished {
    /// Writes the reports. A failure outranks trouble with that or with the environment, but the
    /// trouble is always reported.
    pub fn conclude(&self, out: &Path, verdict: Exit) -> Exit {
        let unwritten = self.report.write(out).err().map(|it| it.explain());
        let unmet = self.report.scope.iter().flat_map(|it| &it.unmet);
        let errors: Vec<_> = self.errors.iter().chain(unmet).chain(&unwritten).collect();
        for error in &errors {
            complain(error);
        }
        match verdict {
            _ if self.was_interrupted => Exit::Interrupted,
            Exit::Passed if !errors.is_empty() => Exit::Inconclusive,
            verdict => verdict,
        }
    }
}

//! `plugfest run`.

use std::collections::BTreeSet;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::again;
use super::batch::{Batch, repeated};
use super::require::Requirement;
use super::rerun::Earlier;
use super::selection::Selection;
use crate::console::{say, warn};
use crate::document::{parse_duration, read_file};
use crate::error::{Exit, Result};
use crate::report::{Outcome, Scope, Statement, terminal};
use crate::runner;
use crate::scenario::{self, OwnWaiver, Plan};
use crate::storage::LOOP_DRIVER;

#[derive(Debug, clap::Args)]
pub struct Options {
    #[command(flatten)]
    pub(super) selection: Selection,
    /// Complete the last run with this --out: try again what failed or was inconclusive
    #[arg(long)]
    pub(super) rerun_failed: bool,
    /// Run each trial this many times
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU16,
    #[command(flatten)]
    pub(super) runner: runner::Options,
    /// Stop at the first trial that fails
    #[arg(long, help_heading = "Running")]
    fail_fast: bool,
    /// Known failures fail
    #[arg(long, help_heading = "Running")]
    strict: bool,
    /// Your own list of known failures
    #[arg(long, value_name = "FILE", help_heading = "Running")]
    pub(super) known_failures: Option<PathBuf>,
    /// Exit 3 if a trial with this tag is skipped, or this invariant is not checked
    #[arg(long, value_name = "TAG|INVARIANT", value_delimiter = ',')]
    #[arg(help_heading = "Running")]
    require: Vec<String>,
    /// Stop in time to have the reports written after this long, like 20m
    #[arg(long, value_name = "TIME", value_parser = parse_duration, help_heading = "Running")]
    deadline: Option<Duration>,
}

pub async fn run(options: Options) -> Result<Exit> {
    let (out, scale) = (&options.runner.out, options.runner.timeout_scale);
    let mut choice = options.selection.choose()?;
    let required = (options.require.iter()).map(|it| Requirement::read(it, &choice));
    let required = required.collect::<Result<Vec<_>>>()?;
    let earlier = (options.rerun_failed).then(|| Earlier::read(out, &choice.suite));
    let mut earlier = earlier.transpose()?;
    let own_waivers = match &options.known_failures {
        Some(path) => waive(path, &options.selection, &mut choice.plans)?,
        None => BTreeSet::new(),
    };
    let is_about_profiles =
        choice.plans.len() == choice.suite.trials || !options.selection.profile.is_empty();
    let judge = |it: Outcome| match options.strict {
        true => it.without_known_failures(),
        false => it,
    };
    let jobs = match &earlier {
        Some(earlier) => earlier.jobs(&choice.plans, options.repeat)?,
        None => repeated(choice.plans, options.repeat),
    };
    if let Some(report) = earlier.as_mut().map(|it| &mut it.report) {
        report.results = report.results.drain(..).map(judge).collect();
    }
    let batch = Batch {
        jobs,
        deadline: options.deadline,
        fail_fast: options.fail_fast,
        scope: Some(Scope {
            other_shards: choice.other_shards,
            timeout_scales: Vec::from_iter((scale != 1.0).then_some(scale)),
            own_waivers,
            ..Scope::of(choice.suite)
        }),
        earlier,
    };
    let runner = options.runner.strict_if(options.strict);
    let mut finished = batch.run(&runner, judge).await?;
    let report = &mut finished.report;
    if let Some(scope) = &mut report.scope {
        scope.unmet = Vec::from_iter(required.iter().filter_map(|it| it.unmet(&report.results)));
    }
    let report = &finished.report;
    let args = || std::env::args_os().map(|it| it.to_string_lossy().into_owned());
    let again = |trial: &str| again::command_for(args(), trial, out);
    let trouble = finished.trouble.as_deref();
    say(terminal::failures(report, out, trouble, again));
    let is_of_a_vendor = (report.environment.driver.iter()).any(|it| it.name != LOOP_DRIVER);
    let is_of_use = report.tests_a_profile()
        && (is_about_profiles || is_of_a_vendor)
        && !finished.results.holds_an_earlier_report();
    if let Some(statement) = Statement::of(report).filter(|_| is_of_use) {
        say(terminal::statement(&statement, out));
    }
    say(terminal::summary(report));
    Ok(finished.conclude(report.exit()))
}

/// Returns the addresses of the user's known failures.
fn waive(path: &Path, selection: &Selection, chosen: &mut [Plan]) -> Result<BTreeSet<String>> {
    let file = path.display().to_string();
    let waivers = OwnWaiver::parse_all(&file, &read_file(path)?)?;
    let all = scenario::load(&selection.paths)?;
    for waiver in &waivers {
        if !all.iter().any(|it| waiver.is_for(it)) {
            let named = format!("{file} names `{}`", waiver.trial);
            warn(format!("{named}, which is none of these trials"));
        }
        let plans = chosen.iter_mut().filter(|it| waiver.is_for(it));
        plans.for_each(|it| it.known_failures.push(waiver.failure.clone()));
    }
    let addresses = waivers.into_iter().map(|it| it.failure.waiver.why);
    Ok(addresses.collect())
}

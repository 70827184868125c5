//! `plugfest bisect`.

mod candidates;
mod search;

use std::path::PathBuf;

use self::candidates::Candidate;
use self::search::{Next, RUNS_FOR_A_FAILURE, Runs};
use super::batch::Batch;
use super::files;
use super::selection::Selection;
use crate::console::{complain, say};
use crate::error::{Error, Exit, Result};
use crate::report::{Outcome, Verdict, counted, harmless};
use crate::runner::{self, Job};

#[derive(Debug, clap::Args)]
// These take several values here, so the runner's own give up their names.
#[command(mut_arg("kubernetes", |it| it.long("one-kubernetes").hide(true)))]
#[command(mut_arg("virt_controller", |it| it.long("one-virt-controller").hide(true)))]
#[command(group(clap::ArgGroup::new("trials").required(true).multiple(true).args(["paths", "trial", "filter"])))]
pub struct Options {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    candidates: candidates::Options,
    #[command(flatten)]
    runner: runner::Options,
    /// Known failures fail
    #[arg(long, help_heading = "Running")]
    strict: bool,
}

/// What a candidate's runs have shown.
#[derive(Default)]
struct Evidence {
    runs: Runs,
    /// Each history has its whole path.
    outcomes: Vec<(Outcome, PathBuf)>,
}

pub async fn run(options: Options) -> Result<Exit> {
    let jobs = Vec::from_iter(options.selection.plans()?.into_iter().map(Job::from));
    let base = options.runner.strict_if(options.strict);
    let candidates = options.candidates.candidates(&base).await?;
    let mut evidence = Vec::from_iter(candidates.iter().map(|_| Evidence::default()));
    let name = |index: usize| harmless(&candidates[index].name);
    let why = loop {
        match search::next(&Vec::from_iter(evidence.iter().map(|it| it.runs))) {
            Next::Run(index) => evidence[index].add_run(&candidates[index], &jobs).await?,
            Next::Found { failing, passing } => {
                return conclude(&candidates, &evidence, failing, passing);
            }
            Next::BothEndsFail(a, b) => break format!("both {} and {} fail", name(a), name(b)),
            Next::NeitherEndFails(a, b) => {
                break format!(
                    "neither {} nor {} fails, in {RUNS_FOR_A_FAILURE} runs each",
                    name(a),
                    name(b)
                );
            }
            Next::TooFew => break "fewer than two of them reach a verdict".to_owned(),
        }
    };
    complain(format!(
        "{why}: give one end on which the trial fails, and one on which it passes"
    ));
    Ok(Exit::Inconclusive)
}

impl Evidence {
    async fn add_run(&mut self, candidate: &Candidate, jobs: &[Job]) -> Result {
        let (mut runner, number) = (candidate.runner.clone(), self.runs.all() + 1);
        runner.out.as_mut_os_string().push(format!("_{number}"));
        say(format!("--- {}, run {number}", harmless(&candidate.name)));
        let batch = Batch {
            jobs: jobs.to_vec(),
            ..Default::default()
        };
        let judge = |it: Outcome| match runner.is_strict {
            true => it.without_known_failures(),
            false => it,
        };
        let finished = batch.run(&runner, judge).await?;
        let is_whole = finished.report.count(Verdict::Skipped) < jobs.len();
        match finished.conclude(finished.report.exit()) {
            Exit::Interrupted => return Err(Error::Interrupted),
            Exit::Failed => self.runs.failed += 1,
            Exit::Passed if is_whole => self.runs.passed += 1,
            _ => self.runs.inconclusive += 1,
        }
        let with_history = |it: Outcome| Some((it.clone(), runner.out.join(it.history?)));
        (self.outcomes).extend(finished.report.results.into_iter().filter_map(with_history));
        Ok(())
    }

    fn summary(&self) -> String {
        let Runs { failed, passed, .. } = self.runs;
        let runs = counted((failed + passed) as usize, "run");
        match failed {
            0 => format!("passed in {runs}"),
            _ => format!("failed in {failed} of {runs}"),
        }
    }
}

fn conclude(
    candidates: &[Candidate],
    evidence: &[Evidence],
    failing: usize,
    passing: usize,
) -> Result<Exit> {
    let (old, new) = (failing.min(passing), failing.max(passing));
    say("\nthe verdict changes between these:");
    for index in old..=new {
        let summary = match index == old || index == new {
            true => evidence[index].summary(),
            false => "reached no verdict, and may be on either side".to_owned(),
        };
        say(format!("  {} {summary}", harmless(&candidates[index].name)));
    }
    let mut failures =
        (evidence[failing].outcomes.iter()).filter(|it| it.0.verdict == Verdict::Failed);
    let pair = failures.find_map(|(failed, bad)| {
        let mut others = evidence[passing].outcomes.iter();
        let (_, good) =
            others.find(|(it, _)| it.name == failed.name && it.verdict != Verdict::Inconclusive)?;
        Some((good, bad))
    });
    if let Some((good, bad)) = pair {
        say("");
        files::diff(good, bad)?;
    }
    Ok(match new - old {
        1 => Exit::Passed,
        _ => Exit::Inconclusive,
    })
}

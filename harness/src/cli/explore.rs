//! `plugfest explore`.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::time::Duration;

use clap::ArgGroup;
use strum::VariantArray;

use super::selection::Selection;
use crate::console::{complain, say};
use crate::document::{parse_duration, suggestion};
use crate::error::{Doing, Error, Exit, Result};
use crate::explore::{CaseRunner, Earlier, Explorer, Generator, Limit, Settings, Sweep};
use crate::report::RANDOM;
use crate::results::Folder;
use crate::runner;
use crate::scenario::{Component, Plan};
use crate::signals::stop_on_signals;

const DEFAULT_RUNS: usize = 40;
const HEADING: &str = "Exploring";

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Run a scenario again for each of its calls, with a crash, a lost reply or a stale view there
    #[command(group = which_trials(), mut_arg("paths", |it| it.help("Scenario files or folders")))]
    Crashes {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        faults: Faults,
        /// Only points whose names have one of these in them
        #[arg(long, value_name = "TEXT", help_heading = HEADING)]
        point: Vec<String>,
        /// Run the scenario once, and only list its points
        #[arg(long, help_heading = HEADING)]
        dry_run: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Run scenarios that are made up from a seed
    Random {
        /// One seed always gives the same scenarios [default: a new one]
        #[arg(long, value_name = "N", help_heading = HEADING)]
        seed: Option<u32>,
        /// How many scenarios [default: 40, or with --for no limit]
        #[arg(long, value_name = "N", help_heading = HEADING)]
        runs: Option<NonZeroUsize>,
        /// Begin no scenario after this long, like 10m. Shrinking comes on top
        #[arg(long = "for", value_name = "TIME", value_parser = parse_duration, help_heading = HEADING)]
        time: Option<Duration>,
        #[command(flatten)]
        faults: Faults,
        /// Only write the scenarios, to `random` in --out
        #[arg(long, conflicts_with = "time", help_heading = HEADING)]
        dry_run: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Take from a scenario that fails all that its failure does not need
    #[command(group = which_trials(), mut_arg("paths", |it| it.help("Scenario files or folders")))]
    Shrink {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        common: Common,
    },
}

/// The whole suite would take hours, so it is not the default here.
fn which_trials() -> ArgGroup {
    ArgGroup::new("trials")
        .args(["paths", "filter", "tag", "trial"])
        .multiple(true)
        .required(true)
}

#[derive(Debug, clap::Args)]
pub struct Faults {
    /// Whom to crash and gate. Also kubelet, controller-manager, scheduler, api-server, backend, provisioner, attacher, resizer, node, or `all`
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = parse_components, help_heading = HEADING)]
    #[arg(default_value = "controller,mounter,csi-controller,csi-node")]
    component: Vec<BTreeSet<Component>>,
}

fn parse_components(text: &str) -> Result<BTreeSet<Component>, String> {
    let names = Vec::<&str>::from_iter(Component::VARIANTS.iter().map(Into::into).chain(["all"]));
    match text.to_lowercase().as_str() {
        "all" => Ok(Component::VARIANTS.iter().copied().collect()),
        name if let Ok(component) = name.parse() => Ok([component].into()),
        name => Err(suggestion("component", name, &names)),
    }
}

impl Faults {
    fn components(self) -> BTreeSet<Component> {
        self.component.into_iter().flatten().collect()
    }
}

#[derive(Debug, clap::Args)]
pub struct Common {
    /// Stop searching at the first finding
    #[arg(long, help_heading = HEADING)]
    fail_fast: bool,
    /// The most runs to spend on shrinking one finding
    #[arg(long, value_name = "N", default_value = "80", help_heading = HEADING)]
    shrink_runs: usize,
    /// Run each finding this many times more, to see how often it reproduces
    #[arg(long, value_name = "N", default_value = "3", help_heading = HEADING)]
    repeat: u16,
    #[command(flatten)]
    runner: runner::Options,
    /// Known failures are findings
    #[arg(long, help_heading = "Running")]
    strict: bool,
}

pub async fn run(command: Command) -> Result<Exit> {
    match command {
        Command::Crashes {
            selection,
            faults,
            point,
            dry_run,
            common,
        } => {
            let plans = selection.plans()?;
            let sweep = Sweep {
                components: faults.components(),
                only: point,
                is_dry: dry_run,
            };
            let search = async |it: &mut Explorer| it.crashes(&plans, &sweep).await;
            // The clusters need the second node to which a sweep of power losses moves a trial.
            let least = 1 + usize::from(sweep.components.contains(&Component::Node));
            let mut sized = plans.clone();
            sized
                .iter_mut()
                .for_each(|it| it.nodes = it.nodes.max(least));
            common.explore(&sized, Earlier::Replace, search).await
        }
        Command::Random {
            seed,
            runs,
            time,
            faults,
            dry_run,
            common,
        } => {
            let seed = seed.map_or_else(|| getrandom::u32().doing("choose a seed"), Ok)?;
            let generator = Generator {
                seed,
                components: faults.components(),
            };
            let runs = (runs.map(NonZeroUsize::get)).or(time.is_none().then_some(DEFAULT_RUNS));
            if dry_run {
                return write_all(&generator, runs.unwrap_or(DEFAULT_RUNS), &common.runner);
            }
            let search =
                async |it: &mut Explorer| it.random(&generator, Limit { runs, time }).await;
            common.explore(&[], Earlier::Replace, search).await
        }
        Command::Shrink { selection, common } => {
            let plans = selection.plans()?;
            let search = async |it: &mut Explorer| it.given(&plans).await;
            common.explore(&plans, Earlier::Keep, search).await
        }
    }
}

impl Common {
    async fn explore(
        &self,
        plans: &[Plan],
        earlier: Earlier,
        search: impl AsyncFnOnce(&mut Explorer) -> Result,
    ) -> Result<Exit> {
        let case_runner = CaseRunner::open(&self.runner.strict_if(self.strict), plans, earlier)?;
        let pool = &case_runner.pool;
        stop_on_signals(pool.stop.clone())?;
        let settings = Settings {
            fail_fast: self.fail_fast,
            shrink_runs: self.shrink_runs,
            repeats: self.repeat.into(),
            say,
        };
        let mut explorer = Explorer::new(&case_runner, settings);
        let mut explored = search(&mut explorer).await;
        if explored.is_ok() {
            explored = explorer.shrink_all().await;
        }
        let (trouble, was_stopped) = (pool.environments.trouble(), pool.stop.is_cancelled());
        let closed = pool.environments.close(&case_runner.results).await;
        let verdict = explorer.conclude()?;
        let errors = [trouble.map(Error::Reported), explored.err(), closed.err()];
        let errors: Vec<_> = errors.into_iter().flatten().collect();
        errors.iter().for_each(|it| complain(it.explain()));
        Ok(match errors.first() {
            _ if was_stopped => Exit::Interrupted,
            Some(error) if verdict != Exit::Failed => error.exit(),
            _ => verdict,
        })
    }
}

fn write_all(generator: &Generator, runs: usize, options: &runner::Options) -> Result<Exit> {
    let results = Folder::reserve(&options.out)?;
    let file = |number| format!("{RANDOM}/{}-{number}.yaml", generator.seed);
    let is_there = |number| {
        let saved = std::fs::read_to_string(options.out.join(file(number)));
        saved.is_ok_and(|it| generator.text(number).is_ok_and(|text| text == it))
    };
    let missing = Vec::from_iter((1..=runs).filter(|it| !is_there(*it)));
    results.must_allow(missing.iter().map(|it| file(*it)))?;
    for number in missing {
        results.write(&file(number), generator.text(number)?)?;
    }
    (1..=runs).for_each(|it| say(options.out.join(file(it)).display()));
    Ok(Exit::Passed)
}

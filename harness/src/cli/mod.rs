//! The command line.

mod again;
mod batch;
mod bisect;
mod clusters;
mod driver_file;
mod explore;
mod files;
mod job;
mod merge;
mod require;
mod rerun;
mod run;
mod selection;
mod selftest;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::selection::Selection;
use crate::console::{self, say};
use crate::error::{Doing, Exit, Result};
use crate::report::Focus;
use crate::{cluster, progress};

const EXAMPLES: &str = "\
Examples:
  plugfest run --sudo                     the built-in suite, on a cluster of its own
  plugfest run --tag smoke                a quick part of it
  plugfest run my-race.yaml --repeat 20   one file, twenty times
  plugfest run --driver my-driver.yaml    your CSI driver
  plugfest show plugfest-out/TRIAL        what happened in a trial
  plugfest check plugfest-out/*/history.jsonl

Exit status: 0 passed, 1 an invariant broke, 2 bad usage or a bad file, 3 no verdict was reached";

/// Forces the races of hotplug storage on real Kubernetes, and judges what happened.
#[derive(Parser)]
#[command(name = "plugfest", version, after_help = EXAMPLES)]
enum Command {
    /// Run scenarios, by default the built-in suite
    Run(run::Options),
    /// Put known bugs back, and check that the suite catches each
    Selftest(selftest::Options),
    /// Find failures that no scenario has, and shrink each to a file
    #[command(subcommand)]
    Explore(explore::Command),
    /// List trials
    List {
        /// Print JSON, with each trial's steps
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        selection: Selection,
    },
    /// Check scenario files or a driver file, with no cluster
    Lint {
        #[arg(required_unless_present = "driver", value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// A driver file, or Kubernetes' testdriver.yaml
        #[arg(long, value_name = "FILE")]
        driver: Option<PathBuf>,
    },
    /// Print the JSON Schema of scenario files
    Schema {
        /// That of driver files instead
        #[arg(long)]
        driver: bool,
    },
    /// Judge saved histories again, with no cluster
    Check {
        #[arg(required = true, value_name = "HISTORY")]
        histories: Vec<PathBuf>,
        /// Known failures fail
        #[arg(long)]
        strict: bool,
    },
    /// Print a history as a timeline
    Show {
        /// A history.jsonl, or a trial's folder
        history: PathBuf,
        /// Only what concerns this volume
        #[arg(long, value_name = "NAME")]
        volume: Vec<String>,
        /// Only what concerns this VM and its volumes
        #[arg(long, value_name = "NAME")]
        vm: Vec<String>,
        /// Only the step in this line of the scenario, and the steps before and after it
        #[arg(long, value_name = "LINE")]
        around: Option<usize>,
    },
    /// Show where two runs of one trial part ways; exit 1 if they do
    Diff {
        #[arg(value_name = "HISTORY")]
        a: PathBuf,
        #[arg(value_name = "HISTORY")]
        b: PathBuf,
    },
    /// Find the two neighbouring releases or builds between which a verdict changes
    Bisect(bisect::Options),
    /// Make one report from the results of several shards
    Merge(merge::Options),
    /// Print a driver file for a driver that a cluster has
    DriverFile(driver_file::Options),
    /// Print the manifests of a Job that runs the suite inside a cluster
    Job(job::Options),
    /// In a Job's pod plugfest-results: print the merged results as a tar archive
    JobResults,
    #[command(hide = true)]
    JobShard(job::ShardOptions),
    #[command(hide = true)]
    JobStore { shard: usize, bytes: u64 },
    /// Say what this machine has and lacks
    Doctor(cluster::Options),
    /// Fill the cache, for use offline
    Fetch(cluster::Options),
    /// Manage clusters that outlive one run
    #[command(subcommand)]
    Cluster(clusters::Command),
    /// Build the node image plugfest/node:VERSION for kind, from packages alone
    KindImage {
        #[command(flatten)]
        release: cluster::Release,
        /// A Debian mirror [default: Debian's own]
        #[arg(long, env = "PLUGFEST_DEBIAN_MIRROR", value_name = "URL")]
        mirror: Option<String>,
    },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let done = match Command::try_parse() {
        Ok(command) => start(command),
        Err(help) if !help.use_stderr() => {
            console::print(|| help.print());
            Ok(Exit::Passed)
        }
        Err(mistake) => mistake.exit(),
    };
    let exit: Exit = done.unwrap_or_else(console::give_up);
    match (exit, console::finish().map_err(console::give_up)) {
        (Exit::Passed, Err(exit)) | (exit, _) => exit.into(),
    }
}

fn start(command: Command) -> Result<Exit> {
    console::start_logging("warn");
    progress::report_silences(console::mention);
    let _working = progress::activity("working");
    let runtime = tokio::runtime::Runtime::new().doing("start a runtime")?;
    let done = runtime.block_on(carry_out(command));
    runtime.shutdown_background();
    done
}

async fn carry_out(command: Command) -> Result<Exit> {
    match command {
        Command::Run(options) => return run::run(options).await,
        Command::Selftest(options) => return selftest::run(options).await,
        Command::Explore(command) => return explore::run(command).await,
        Command::Check { histories, strict } => return files::check(&histories, strict),
        Command::Diff { a, b } => return files::diff(&a, &b),
        Command::Bisect(options) => return bisect::run(options).await,
        Command::Show {
            history,
            volume: volumes,
            vm: vms,
            around: line,
        } => files::show(&history, &Focus { volumes, vms, line })?,
        Command::Merge(options) => return merge::run(&options),
        Command::Doctor(options) => return Ok(clusters::doctor(&options).await),
        Command::JobResults => return job::results().await,
        Command::DriverFile(options) => driver_file::run(options).await?,
        Command::Job(options) => job::print(&options)?,
        Command::JobShard(options) => job::shard(options).await?,
        Command::JobStore { shard, bytes } => job::store(shard, bytes)?,
        Command::List { selection, json } => files::list(&selection, json)?,
        Command::Lint { paths, driver } => files::lint(&paths, driver)?,
        Command::Schema { driver: true } => say(crate::storage::spec::SCHEMA.trim_end()),
        Command::Schema { driver: false } => say(crate::scenario::SCHEMA.trim_end()),
        Command::Fetch(options) => clusters::fetch(&options.or_local()).await?,
        Command::Cluster(command) => clusters::manage(command).await?,
        Command::KindImage { release, mirror } => {
            say(cluster::build_node_image(&release.kubernetes()?, mirror).await?)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "plugfest", &mut script);
            say(String::from_utf8_lossy(&script));
        }
    }
    Ok(Exit::Passed)
}

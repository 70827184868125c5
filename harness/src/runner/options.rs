//! The options of every command that runs trials.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use tokio::sync::Semaphore;

use crate::cluster;
use crate::subject::{self, Defect, DefectParser};
use crate::system::cores;

/// Most of a trial is waiting.
pub(super) const JOBS_PER_CORE: usize = 4;
const MOST_JOBS: usize = 32;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "runner-options")]
pub struct Options {
    #[command(flatten)]
    pub cluster: cluster::Options,
    #[command(flatten)]
    pub subject: subject::Options,
    /// Put a known bug back; `plugfest selftest --help` lists them
    #[arg(long, env = "PLUGFEST_DEFECT", value_name = "NAME", value_parser = DefectParser, hide_possible_values = true, help_heading = "Under test")]
    pub defect: Option<Defect>,
    #[command(flatten)]
    pub storage: crate::storage::Options,
    /// How many trials run at once; one counts again for every 8 volumes [default: 1 to 4 a core, as the load allows]
    #[arg(long, short, env = "PLUGFEST_JOBS", value_name = "N")]
    #[arg(help_heading = "Running")]
    jobs: Option<NonZeroUsize>,
    /// The folder for the results
    #[arg(long, env = "PLUGFEST_OUT", value_name = "DIR")]
    #[arg(default_value = "plugfest-out", help_heading = "Running")]
    pub out: PathBuf,
    /// Keep the cluster of a trial that fails
    #[arg(long, help_heading = "Running")]
    pub keep: bool,
    /// A known failure has its logs saved and its cluster kept, like any other.
    #[arg(skip)]
    pub is_strict: bool,
    /// Multiply every time-out, for a slow machine or slow storage
    #[arg(long, env = "PLUGFEST_TIMEOUT_SCALE", value_name = "X", default_value = "1", value_parser = parse_scale, help_heading = "Running")]
    pub timeout_scale: f64,
}

fn parse_scale(text: &str) -> Result<f64, &'static str> {
    let scale = (text.parse().ok()).filter(|it: &f64| it.is_finite() && *it > 0.0);
    scale.ok_or("expected a number above 0")
}

impl Options {
    pub fn strict_if(&self, is_strict: bool) -> Self {
        Self {
            is_strict,
            ..self.clone()
        }
    }

    pub fn jobs(&self) -> usize {
        let usual = (JOBS_PER_CORE * cores()).min(MOST_JOBS);
        (self.jobs.map_or(usual, NonZeroUsize::get)).min(Semaphore::MAX_PERMITS)
    }

    /// How many run at once on a busy machine. A number that the user gave is kept.
    pub(super) fn least_jobs(&self) -> usize {
        self.jobs.map_or_else(cores, NonZeroUsize::get)
    }
}

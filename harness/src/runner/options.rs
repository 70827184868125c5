//! The options of every command that runs trials.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use tokio::sync::Semaphore;

use crate::cluster;
use crate::subject::{self, Defect, DefectParser};
use crate::system::cores;

/// Most of a trial is waiting.
const JOBS_PER_CORE: usize = 4;
const MOST_JOBS: usize = 32;
/// Each cluster takes over half a GiB.
const MOST_SOLO_CLUSTERS: usize = 4;

/// For the trials that need a cluster of their own.
pub(super) fn solo_clusters(jobs: usize) -> usize {
    jobs.div_ceil(JOBS_PER_CORE).min(MOST_SOLO_CLUSTERS)
}

fn usual_jobs() -> usize {
    (JOBS_PER_CORE * cores()).min(MOST_JOBS)
}

/// On cgroup v2 each container takes an inotify instance, a pod's sandbox too. So do the machine's
/// own daemons, and each cluster's kubelets and containerds.
fn inotify_instances(jobs: usize) -> usize {
    const FOR_THE_MACHINE: usize = 24;
    const PER_CLUSTER: usize = 16;
    const PER_TRIAL: usize = 6;
    FOR_THE_MACHINE + PER_CLUSTER * (1 + solo_clusters(jobs)) + PER_TRIAL * jobs
}

fn jobs_within(usual: usize, inotify_limit: Option<usize>) -> usize {
    let fits = |jobs: &usize| inotify_limit.is_none_or(|it| inotify_instances(*jobs) <= it);
    (1..=usual).rev().find(fits).unwrap_or(1)
}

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
        let usual = || jobs_within(usual_jobs(), self.cluster.inotify_limit());
        (self.jobs.map_or_else(usual, NonZeroUsize::get)).min(Semaphore::MAX_PERMITS)
    }

    pub(super) fn why_fewer_jobs(&self) -> Option<String> {
        let (jobs, usual) = (self.jobs(), usual_jobs());
        let needed = inotify_instances(usual);
        (self.jobs.is_none() && jobs < usual).then(|| {
            format!("at most {jobs} trials run at once, for lack of inotify instances: `sysctl fs.inotify.max_user_instances={needed}` would allow {usual}")
        })
    }

    /// How many run at once on a busy machine. A number that the user gave is kept.
    pub(super) fn least_jobs(&self) -> usize {
        self.jobs.map_or_else(cores, NonZeroUsize::get)
    }
}

#[cfg(test)]
mod tests {
    #[rstest::rstest]
    #[case::cgroup_v1(None, 32)]
    #[case::ubuntu(Some(128), 8)]
    #[case::github(Some(1280), 32)]
    #[case::hardly_any(Some(8), 1)]
    fn the_default_jobs_fit_into_the_inotify_limit(
        #[case] limit: Option<usize>,
        #[case] jobs: usize,
    ) {
        assert_eq!(super::jobs_within(32, limit), jobs);
    }
}

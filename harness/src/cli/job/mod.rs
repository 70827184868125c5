//! `plugfest job`: a run inside a cluster. Each shard hands its results to a pod that stays.

mod manifests;
mod pods;

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::Path;

use self::manifests::Job;
use self::pods::RESULTS_POD;
pub use self::pods::{ShardOptions, results, shard, store};
use super::again::without;
use super::run;
use crate::console::{mention, say};
use crate::document::{self, read_file};
use crate::error::{Error, Result};
use crate::storage::spec::stands_alone;
use crate::subject::Choice;

/// They are the Job's to choose, or are passed on apart.
const LEFT_OUT: [&str; 6] = [
    "--shards",
    "--namespace",
    "--cluster",
    "--context",
    "--out",
    "--image",
];

#[derive(Debug, clap::Args)]
#[group(id = "job-options")]
pub struct Options {
    /// Split the trials over this many pods
    #[arg(long, value_name = "N", default_value = "1")]
    shards: NonZeroU16,
    /// A namespace that is there already [default: the manifests make plugfest-job]
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    #[command(flatten)]
    run: run::Options,
}

pub fn print(options: &Options) -> Result {
    let job = plan(options)?;
    for manifest in manifests::all(&job)? {
        say(format_args!("---\n{manifest:#}"));
    }
    mention(format_args!(
        "after `kubectl apply`, fetch the results with: kubectl exec --namespace {} {RESULTS_POD} -- /plugfest job-results | tar x",
        job.namespace()
    ));
    Ok(())
}

fn plan(
    Options {
        shards,
        namespace,
        run,
    }: &Options,
) -> Result<Job> {
    let refuse = |why: &str| Error::Usage(why.to_owned());
    let (existing, storage) = (&run.runner.cluster.existing, &run.runner.storage);
    let image = existing.image.clone();
    let image = image.ok_or_else(|| {
        refuse("a Job needs --image, with plugfest's image where the nodes can pull it")
    })?;
    let (plans, subject) = (run.selection.plans()?, run.runner.subject.choose()?);
    if !storage.load()?.is_self_contained() || matches!(subject, Choice::VirtController(_)) {
        return Err(refuse(
            "a Job has no programs, manifests or secrets from this machine: install them in the cluster, and see `plugfest driver-file`",
        ));
    } else if run.rerun_failed || run.selection.shard.is_some() {
        return Err(refuse(
            "a Job takes neither --rerun-failed nor --shard: to split it, give --shards",
        ));
    } else if plans.len() < shards.get().into() {
        return Err(refuse("there are more --shards than trials"));
    }
    let scenarios = plans.iter().filter(|_| !run.selection.paths.is_empty());
    let mut files = BTreeMap::from_iter(
        scenarios.map(|it| (it.source.label.clone(), it.source.text.to_string())),
    );
    for path in storage.driver.iter().chain(&run.known_failures) {
        let (label, bytes) = (path.display().to_string(), read_file(path)?);
        if storage.driver.as_deref() == Some(Path::new(&label)) && !stands_alone(&label, &bytes) {
            return Err(refuse(
                "a Job gets no file that the driver file names: take the class `from` the cluster, as `plugfest driver-file` does",
            ));
        }
        files.insert(label.clone(), document::decode(&label, &bytes)?.to_string());
    }
    let is_passed = |name: &str| {
        let option = name
            .strip_prefix("PLUGFEST_")
            .map(|it| format!("--{}", it.to_lowercase()));
        option.is_some_and(|it| {
            !LEFT_OUT.contains(&&*it) && !["--cache", "--channel", "--sudo"].contains(&&*it)
        })
    };
    let variables = std::env::vars_os()
        .filter_map(|(name, it)| name.into_string().ok().zip(it.into_string().ok()));
    let args = std::env::args_os()
        .skip(2)
        .map(|it| it.to_string_lossy().into_owned());
    Ok(Job {
        namespace: namespace.clone(),
        pull_secret: existing
            .image_pull_secret
            .as_deref()
            .and_then(|it| Some(it.rsplit('/').next()?.to_owned())),
        shards: shards.get(),
        is_disruptive: existing.allow_disruptive,
        has_kubevirt: subject == Choice::Installed,
        args: without(&LEFT_OUT, args),
        env: variables.filter(|it| is_passed(&it.0)).collect(),
        image,
        files,
    })
}

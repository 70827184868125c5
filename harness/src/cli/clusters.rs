//! The commands about the machine and its clusters.

use tokio_util::sync::CancellationToken;

use crate::cache::Cache;
use crate::cluster::{self, Home};
use crate::console::say;
use crate::error::{Error, Exit, Result};
use crate::signals::stop_on_signals;

const DEFAULT_NAME: &str = "default";

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Start a cluster, and print the path of its kubeconfig
    Up {
        /// For `--cluster NAME`
        #[arg(default_value = DEFAULT_NAME)]
        name: String,
        #[arg(long, default_value = "2", value_parser = clap::value_parser!(u8).range(1..=8))]
        nodes: u8,
        #[command(flatten)]
        options: cluster::Options,
    },
    /// Remove a cluster
    Down {
        #[arg(default_value = DEFAULT_NAME)]
        name: String,
    },
    /// List the clusters that are there
    List,
    /// Remove what killed runs left in a cluster of yours
    Clean {
        /// The context of your kubeconfig
        #[arg(long, env = "PLUGFEST_CONTEXT", value_name = "NAME")]
        context: String,
        #[command(flatten)]
        storage: crate::storage::Options,
    },
}

pub async fn manage(command: Command) -> Result {
    let cache = Cache::open()?;
    match command {
        Command::Up {
            name,
            nodes,
            options,
        } => {
            options.abilities()?;
            options.fetch().await?;
            let stop = CancellationToken::new();
            stop_on_signals(stop.clone())?;
            let cluster = options.create(Some(&name), nodes.into(), &stop).await?;
            let (home, record) = Home::find(&cache, &name)?;
            if stop.is_cancelled() {
                return home.remove(&record).await.and(Err(Error::Interrupted));
            }
            cluster.keep()?;
            say(home.kubeconfig().display());
        }
        Command::Down { name } => {
            let (home, record) = Home::find(&cache, &name)?;
            home.remove(&record).await?;
        }
        Command::Clean { context, storage } => {
            let storage = std::sync::Arc::new(storage.load()?);
            let runs = cluster::abandoned_runs(&context).await?;
            if runs.is_empty() {
                say("nothing was left");
            }
            for run in runs {
                let id = run.facts().run_id.clone();
                crate::runner::leftovers::remove(run, &storage).await?;
                say(format_args!("removed what run {id} left"));
            }
        }
        Command::List => {
            for (home, it) in Home::all(&cache) {
                let state = if home.is_running(&it) {
                    "running"
                } else {
                    "stopped"
                };
                let (name, kubeconfig) = (&home.name, home.kubeconfig());
                say(format_args!(
                    "{name}\t{}\t{}\tnodes: {}\t{state}\t{}",
                    it.provider,
                    it.kubernetes,
                    it.nodes,
                    kubeconfig.display()
                ));
            }
        }
    }
    Ok(())
}

pub async fn fetch(options: &cluster::Options) -> Result {
    let cache = Cache::open()?;
    cache.mend().await?;
    options.fetch().await?;
    say(cache.root().display());
    Ok(())
}

pub async fn doctor(options: &cluster::Options) -> Exit {
    let cache = match Cache::open() {
        Ok(cache) => cache.doctor().await,
        Err(error) => vec![Err(error)],
    };
    let cache = cache.into_iter().map(|found| ("cache", found));
    let mut exit = Exit::Passed;
    for (need, found) in options.doctor().await.into_iter().chain(cache) {
        match found {
            Ok(found) => say(format_args!("ok       {need}: {found}")),
            Err(error) => {
                exit = Exit::Inconclusive;
                say(format_args!(
                    "missing  {need}: {}",
                    error.explain().replace('\n', "\n       ")
                ));
            }
        }
    }
    exit
}

//! The commands about the machine and its clusters.

use tokio_util::sync::CancellationToken;

use crate::cache::Cache;
use crate::cluster::{self, catalog};
use crate::console::say;
use crate::error::{Error, Exit, Result};
use crate::progress::activity;
use crate::runner::leftovers;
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
    /// Remove what killed runs left in a named cluster, or in a cluster of yours
    Clean {
        /// A name from `cluster up` [default: default]
        name: Option<String>,
        /// The context of your kubeconfig, for when no name is given
        #[arg(long, env = "PLUGFEST_CONTEXT", value_name = "NAME")]
        context: Option<String>,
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
            catalog::vacant(&cache, &name)?;
            options.capabilities()?;
            options.fetch().await?;
            let stop = CancellationToken::new();
            stop_on_signals(stop.clone())?;
            let cluster = options.create(Some(&name), nodes.into(), &stop).await?;
            let folder = catalog::find(&cache, &name)?;
            cluster.keep()?;
            if stop.is_cancelled() {
                drop(cluster);
                return cluster::remove(&folder).await.and(Err(Error::Interrupted));
            }
            say(folder.kubeconfig().display());
        }
        Command::Down { name } => cluster::remove(&catalog::find(&cache, &name)?).await?,
        Command::Clean {
            name,
            context,
            storage,
        } => {
            let storage = std::sync::Arc::new(storage.load()?);
            let _cleaning = activity("looking for killed runs");
            let remove = |killed| leftovers::remove(killed, &storage);
            match (name.as_deref(), context) {
                (None, Some(context)) => cluster::clean_context(&context, remove).await?,
                (name, _) => cluster::clean_named(name.unwrap_or(DEFAULT_NAME), remove).await?,
            }
        }
        Command::List => list(&cache)?,
    }
    Ok(())
}

/// A record that cannot be used does not hide the others.
fn list(cache: &Cache) -> Result {
    let mut unusable = Vec::new();
    for folder in catalog::all(cache) {
        let Ok(folder) = folder.map_err(|it| unusable.push(it.explain())) else {
            continue;
        };
        let is_running = cluster::is_running(&folder);
        let state = if is_running { "running" } else { "stopped" };
        let (name, it, kubeconfig) = (&folder.name, &folder.record, folder.kubeconfig());
        let shape = format!("{}\t{}\tnodes: {}", it.provider, it.kubernetes, it.nodes);
        say(format!(
            "{name}\t{shape}\t{state}\t{}",
            kubeconfig.display()
        ));
    }
    match unusable.is_empty() {
        true => Ok(()),
        false => Err(Error::Usage(unusable.join("\nerror: "))),
    }
}

pub async fn fetch(options: &cluster::Options) -> Result {
    let cache = Cache::open()?;
    cache.mend().await?;
    options.fetch().await?;
    if options.is_local() {
        cache.coredns().await?;
    }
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
                let why = error.explain().replace('\n', "\n       ");
                say(format_args!("missing  {need}: {why}"));
            }
        }
    }
    exit
}

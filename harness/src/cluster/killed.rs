//! Finds the runs that were killed on a cluster that outlives them.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::try_join_all;
use kube::{Client, Config};
use tokio_util::sync::CancellationToken;

use super::existing::{self, Existing};
use super::kind::Kind;
use super::local::Local;
use super::record::Provider;
use super::{ClusterFolder, Shared, config_from};
use crate::cache::Cache;
use crate::console::{mention, say, warn};
use crate::error::{Doing, Error, Result};
use crate::objects::{NAMESPACES, RUN_KINDS, RUN_LABEL, Run};
use crate::runner::leftovers;
use crate::storage::Spec;

pub async fn clean_context(context: &str, storage: &Arc<Spec>) -> Result {
    let (_, config) = existing::connect(context).await?;
    clean(
        context,
        &config,
        ClusterFolder::behind(&config).await?,
        storage,
    )
    .await
}

pub async fn clean_named(name: &str, storage: &Arc<Spec>) -> Result {
    let home = ClusterFolder::find(&Cache::open()?, name)?;
    home.must_be_running()?;
    let kubeconfig = kube::config::Kubeconfig::read_from(home.kubeconfig());
    let context = kubeconfig.ok().and_then(|it| it.current_context);
    let config = config_from(&home.kubeconfig()).await?;
    clean(&context.unwrap_or_default(), &config, Some(home), storage).await
}

/// `home` is there if the cluster is one of ours.
async fn clean(
    context: &str,
    config: &Config,
    mut home: Option<ClusterFolder>,
    storage: &Arc<Spec>,
) -> Result {
    let mut ids = BTreeSet::new();
    if let Some(home) = &mut home {
        home.take_free_turn().await?;
        ids.extend(home.unfinished_runs()?);
    }
    let client = Client::try_from(config.clone()).doing(format!("use context {context}"))?;
    for kind in RUN_KINDS {
        for object in kind.all(&client).list(RUN_LABEL).await?.0 {
            // On a cluster of ours, a run that has ended well does not wait for its namespaces to go.
            let is_going = home.is_some() && object["status"]["phase"] == "Terminating";
            let id = object["metadata"]["labels"][RUN_LABEL].as_str();
            ids.extend(id.filter(|_| !is_going).map(str::to_owned));
        }
    }
    let reopen = async |id: String| -> Result<Option<Shared>> {
        let run = Run {
            client: client.clone(),
            id: id.clone(),
        };
        let probes = NAMESPACES.all(&client).get(&run.name("probes")).await?;
        match home.clone().filter(|_| probes.is_none()) {
            // It would have the turn if it were alive.
            Some(home) => join(home, id, &Default::default()).await.map(Some),
            None => {
                let run = Existing::if_abandoned(context, &client, config, id).await?;
                Ok(run.map(|it| Arc::new(it) as Shared))
            }
        }
    };
    let runs = try_join_all(ids.into_iter().map(reopen)).await?;
    let runs: Vec<_> = runs.into_iter().flatten().collect();
    if runs.is_empty() {
        say("nothing was left");
    }
    let mut outcome = Ok(());
    for run in runs {
        let id = run.facts().run_id.clone();
        let removed = leftovers::remove(run, storage).await;
        outcome = outcome.and(removed.map(|()| say(format_args!("removed what run {id} left"))));
    }
    outcome
}

/// For a run that has just got its turn: a killed run's driver may have the name of its own.
pub(super) async fn clear_the_way(
    home: &ClusterFolder,
    storage: &Arc<Spec>,
    stop: &CancellationToken,
) -> Result {
    for id in home.unfinished_runs()? {
        mention(format_args!("removing what the killed run {id} left"));
        let removal = leftovers::remove(join(home.clone(), id, stop).await?, storage);
        // What a stop leaves undone is still on record for the next try.
        if let Err(error) = (stop.run_until_cancelled(removal).await).ok_or(Error::Interrupted)? {
            warn(storage.secrets.blank(&error.explain()));
        }
    }
    Ok(())
}

/// As the run with that id. The caller has the turn.
pub(super) async fn join(
    home: ClusterFolder,
    id: String,
    stop: &CancellationToken,
) -> Result<Shared> {
    Ok(match home.record.provider {
        Provider::Local => Arc::new(Local::join(home, id).await?),
        Provider::Kind => Arc::new(Kind::join(home, id, stop).await?),
    })
}

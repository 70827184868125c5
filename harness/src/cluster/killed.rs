//! Finds the runs that were killed on a cluster that outlives them.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::try_join_all;
use kube::{Client, Config};

use super::api::config_from;
use super::existing::{self, Existing};
use super::folder::ClusterFolder;
use super::interface::Shared;
use super::turn::LockedFolder;
use super::{catalog, own};
use crate::cache::Cache;
use crate::console::say;
use crate::error::{Doing, Result};
use crate::objects::{NAMESPACES, Object, RUN_KINDS, RUN_LABEL, Run};

/// `remove` gets the cluster as each of those runs had it.
pub async fn clean_context<F: Future<Output = Result>>(
    context: &str,
    remove: impl Fn(Shared) -> F,
) -> Result {
    let (_, config) = existing::connect(context).await?;
    clean(context, &config, catalog::behind(&config).await?, remove).await
}

pub async fn clean_named<F: Future<Output = Result>>(
    name: &str,
    remove: impl Fn(Shared) -> F,
) -> Result {
    let folder = catalog::find(&Cache::open()?, name)?;
    own::must_be_running(&folder)?;
    let kubeconfig = kube::config::Kubeconfig::read_from(folder.kubeconfig());
    let context = kubeconfig.ok().and_then(|it| it.current_context);
    let config = config_from(&folder.kubeconfig()).await?;
    clean(&context.unwrap_or_default(), &config, Some(folder), remove).await
}

/// `folder` is there if the cluster is one of ours.
async fn clean<F: Future<Output = Result>>(
    context: &str,
    config: &Config,
    folder: Option<ClusterFolder>,
    remove: impl Fn(Shared) -> F,
) -> Result {
    let (mut ids, mut locked) = (BTreeSet::new(), None);
    if let Some(folder) = &folder {
        let folder = locked.insert(LockedFolder::unless_in_use(folder).await?);
        ids.extend(folder.unfinished_runs()?);
    }
    let client = Client::try_from(config.clone()).doing(format!("use context {context}"))?;
    for kind in RUN_KINDS {
        for Object { mut metadata } in kind.all(&client).read_all(RUN_LABEL).await? {
            // On a cluster of ours, a run that has ended well does not wait for its namespaces to go.
            let is_going = kind == NAMESPACES && metadata.deletion_timestamp.is_some();
            if !(is_going && folder.is_some()) {
                ids.extend(metadata.labels.remove(RUN_LABEL));
            }
        }
    }
    let reopen = async |id: String| -> Result<Option<Shared>> {
        let client = client.clone();
        let run = Run { client, id };
        let probes = NAMESPACES.all(&run.client).get(&run.name("probes")).await?;
        if let Some(folder) = locked.clone().filter(|_| probes.is_none()) {
            // It would have the turn if it were alive.
            return Ok(Some(own::join(folder, run.id, &Default::default()).await?));
        }
        let run = Existing::if_abandoned(context, config, run).await?;
        Ok(run.map(|it| Arc::new(it) as Shared))
    };
    let runs = try_join_all(ids.into_iter().map(reopen)).await?;
    let runs: Vec<_> = runs.into_iter().flatten().collect();
    if runs.is_empty() {
        say("nothing was left");
    }
    let mut outcome = Ok(());
    for run in runs {
        let id = run.facts().run_id.clone();
        let removed = remove(run).await;
        outcome = outcome.and(removed.map(|()| say(format_args!("removed what run {id} left"))));
    }
    outcome
}

//! The clusters that we start, of either provider: starting, joining and removing them.

use std::sync::Arc;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::catalog;
use super::folder::{ClusterFolder, IN_USE};
use super::interface::{Cluster, Shared};
use super::kind::{self, Kind};
use super::local::{self, Local};
use super::record::{Provider, Record};
use super::turn::{LockedFolder, is_kept};
use crate::cache::Cache;
use crate::console::warn;
use crate::error::{Error, Result};
use crate::objects::CLUSTER_BINDINGS;
use crate::progress::activity;
use crate::system::is_root;

/// If `start` fails, what it has made is removed.
pub async fn up<C: Cluster + 'static, F: Future<Output = Result<C>>>(
    cache: &Cache,
    name: Option<&str>,
    record: Record,
    start: impl FnOnce(LockedFolder) -> F,
) -> Result<Shared> {
    sweep(cache, record.provider).await;
    let folder = LockedFolder::create(cache, name, record).await?;
    let started = async {
        let cluster = start(folder.clone()).await?;
        authorize_kubelets(&cluster.facts().client).await?;
        Ok::<_, Error>(cluster)
    };
    let started = started.await;
    if started.is_err()
        && let Err(error) = folder.remove(down(&folder)).await
    {
        let error = error.explain();
        warn(format_args!("cannot remove the cluster: {error}"));
    }
    Ok(Arc::new(started?))
}

/// kubelet can hear of a new pod before the Node authorizer does. It is then refused the pod's claim,
/// and leaves the pod alone for up to 15 s, which the trial's time-out would hold against the subject.
async fn authorize_kubelets(client: &kube::Client) -> Result {
    let binding = json!({
        "metadata": {"name": "plugfest-kubelets"},
        "roleRef": {"kind": "ClusterRole", "name": "system:node"},
        "subjects": [{"kind": "Group", "name": "system:nodes"}],
    });
    CLUSTER_BINDINGS
        .all(client)
        .ensure(&binding)
        .await
        .map(drop)
}

/// As the run with that id.
pub async fn join(folder: LockedFolder, id: String, stop: &CancellationToken) -> Result<Shared> {
    Ok(match folder.record.provider {
        Provider::Local => {
            let cluster = Local::join(folder, id).await?;
            cluster.boot_powerless_nodes().await?;
            Arc::new(cluster)
        }
        Provider::Kind => Arc::new(Kind::join(folder, id, stop).await?),
    })
}

pub fn is_running(folder: &ClusterFolder) -> bool {
    match folder.record.provider {
        Provider::Local => local::is_running(folder),
        Provider::Kind => kind::is_running(&folder.record),
    }
}

pub fn must_be_running(folder: &ClusterFolder) -> Result {
    folder.must_be_running(is_running(folder))
}

/// Removes the cluster, unless a run is using it.
pub async fn remove(folder: &ClusterFolder) -> Result {
    let _removing = activity(format!("removing cluster {}", folder.name));
    let locked = LockedFolder::unless_in_use(folder).await;
    // Its keeper may have been at it.
    if !folder.still_exists() {
        return Ok(());
    }
    let locked = locked?;
    locked.remove(down(&locked)).await
}

async fn down(folder: &LockedFolder) -> Result {
    match folder.record.provider {
        Provider::Local => local::down(folder).await,
        Provider::Kind => kind::down(folder.clone()).await,
    }
}

/// Removes what is left of each one-run cluster of that kind whose keeper was killed too.
async fn sweep(cache: &Cache, provider: Provider) {
    let is_stale = |folder: &ClusterFolder| {
        let is_ours_to_remove = match provider {
            Provider::Local => is_root() && !is_running(folder),
            // A folder of 0.1.0 does not say whether it is a copy, whose original may be in use.
            Provider::Kind => folder.record.keeps_lists,
        };
        folder.record.provider == provider
            && !folder.is_locked(IN_USE)
            && !is_kept(folder)
            && !folder.is_a_copy()
            && is_ours_to_remove
    };
    for folder in catalog::all(cache) {
        let swept = match folder {
            Ok(folder) if is_stale(&folder) => remove(&folder).await,
            folder => folder.map(drop),
        };
        if let Err(error) = swept.map_err(|it| it.explain()) {
            warn(format_args!("a cluster is left as it is: {error}"));
        }
    }
}

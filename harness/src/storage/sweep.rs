//! Deletes what a trial has left in a vendor's storage, which may outlast the cluster and cost money.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use plugfest_agent::protocol::CsiRequest;

use super::endpoint::{CONTROLLER, node_plugin};
use super::{Plugins, Storage};
use crate::error::{Doing, Error, Result};
use crate::history::LeakedVolume;
use crate::objects::PVS;
use crate::probed_cluster::ProbedCluster;
use crate::scenario::Mode;
use crate::system::lock;

const CALL_TIME: Duration = Duration::from_secs(15);

/// Returns whether all are gone. Those that are not get another try when the storage closes.
pub async fn now(storage: &Storage, probed: &ProbedCluster, volumes: Vec<LeakedVolume>) -> bool {
    let left = try_to_delete(storage, probed, volumes).await;
    let is_clean = left.is_empty();
    storage.remember(left.into_iter().map(|(volume, _)| volume));
    is_clean
}

/// A driver that has left volumes may have ended, or hang. If it does not come back, each of
/// those volumes says so.
pub async fn restart_driver_if_needed(storage: &Storage, probed: &ProbedCluster) {
    let is_needed = !lock(&storage.leaked_volumes).is_empty();
    if let (Plugins::Programs(programs), true) = (&storage.plugins, is_needed) {
        let restart = async |process| {
            programs.kill(probed, process).await?;
            programs.revive(probed, process).await
        };
        join_all(programs.processes().map(restart)).await;
    }
}

/// Returns what could not be deleted, in words.
pub async fn for_the_last_time(storage: &Storage, probed: &ProbedCluster) -> Vec<String> {
    let volumes = std::mem::take(&mut *lock(&storage.leaked_volumes));
    let left = try_to_delete(storage, probed, volumes).await.into_iter();
    let describe = |(volume, error): (LeakedVolume, Error)| {
        let why = probed.secrets.blank_or_withhold(&error.explain());
        format!("{} ({why})", probed.secrets.blank(&volume.name))
    };
    left.map(describe).collect()
}

async fn try_to_delete(
    storage: &Storage,
    probed: &ProbedCluster,
    volumes: Vec<LeakedVolume>,
) -> Vec<(LeakedVolume, Error)> {
    let outcomes = join_all(volumes.iter().map(|it| delete(storage, probed, it))).await;
    let failures = volumes.into_iter().zip(outcomes);
    failures
        .filter_map(|(volume, outcome)| Some((volume, outcome.err()?)))
        .collect()
}

async fn delete(storage: &Storage, probed: &ProbedCluster, volume: &LeakedVolume) -> Result {
    if !volume.has_a_handle {
        let why = "CreateVolume got no sure answer for this name, so it may exist";
        return Err(Error::failed("find its handle", why));
    }
    let is_gated = storage.capabilities.gated.is_ok();
    // On a cluster that lasts, Kubernetes is still trying, and must not be pulled from under.
    if !is_gated || !probed.cluster.facts().is_throwaway {
        for pv in &volume.pvs {
            if PVS.all(&probed.run.client).get(pv).await?.is_some() {
                return Err(format!("its PV {pv} is still there")).doing("delete it");
            }
        }
    }
    if !is_gated {
        return Ok(());
    }
    let time = CALL_TIME + storage.spec.timeouts.calls;
    let controller = storage.plugins.endpoint(probed, CONTROLLER)?;
    // A leaked volume does not say which class made it, so each class's secrets are tried.
    let ask_controller = async |call: &'static str, request: CsiRequest| {
        let first = storage.classes.secrets_for(probed, Mode::Block, call).await;
        let other = (storage.classes.secrets_for(probed, Mode::Filesystem, call)).await;
        match controller.send(probed, request.clone(), &first, time).await {
            Err(_) if other != first => controller.send(probed, request, &other, time).await,
            reply => reply,
        }
    };
    for (number, node) in (1..).zip(&storage.nodes) {
        let Some(held) = volume.held.get(&node.node) else {
            continue;
        };
        let plugin = storage.plugins.endpoint(probed, node_plugin(number))?;
        // Whatever these answer, the deletion is tried, and its answer is the one that counts.
        for path in &held.published {
            let (handle, path) = (volume.name.clone(), path.clone());
            let request = CsiRequest::Unpublish { handle, path };
            let _ = plugin.send(probed, request, &BTreeMap::new(), time).await;
        }
        for path in &held.staged {
            let (handle, path) = (volume.name.clone(), path.clone());
            let request = CsiRequest::Unstage { handle, path };
            let _ = plugin.send(probed, request, &BTreeMap::new(), time).await;
        }
        if storage.driver.attaches {
            let (handle, node_id) = (volume.name.clone(), node.id.clone());
            let request = CsiRequest::Detach { handle, node_id };
            let _ = ask_controller("controller-publish", request).await;
        }
    }
    let handle = volume.name.clone();
    (ask_controller("provisioner", CsiRequest::Delete { handle }).await).map(drop)
}

//! Deletes what a trial has left in a vendor's storage, which may outlast the cluster and cost money.

use std::sync::Mutex;

use futures::future::join_all;
use plugfest_fixtures::csi::Empty;

use super::{CONTROLLER, OwnVolumes, Plugins, Requests, Rpc, Storage};
use crate::error::{Doing, Error, Result};
use crate::history::LeakedVolume;
use crate::objects::PVS;
use crate::probe::Request;
use crate::probed_cluster::ProbedCluster;
use crate::scenario::{AccessMode, Binding, GrpcCode, Mode};
use crate::system::lock;

/// Returns whether all are gone. Those that are not get another try when the storage closes.
pub async fn now(storage: &Storage, probed: &ProbedCluster, volumes: Vec<LeakedVolume>) -> bool {
    let left = try_to_delete(storage, probed, volumes).await;
    let is_clean = left.is_empty();
    storage.remember(left.into_iter().map(|(volume, _)| volume));
    is_clean
}

/// Each stays noted until the end, so that a sweep that is cut short loses none.
pub async fn own(storage: &Storage, probed: &ProbedCluster, volumes: &Mutex<OwnVolumes>) {
    let (asked, time) = (lock(volumes).asked.clone(), storage.call_time());
    // A repeated request gives the id of the volume that the first one made.
    for (name, request) in asked {
        if let Ok(to) = storage.plugins.endpoint(probed, CONTROLLER)
            && let Ok(reply) = to.call(probed, Rpc::CreateVolume, &request, time).await
        {
            lock(volumes).note(&name, &reply);
        }
    }
    let made = Vec::from_iter(lock(volumes).made.values().cloned());
    let left = try_to_delete(storage, probed, made).await;
    (lock(volumes).made).retain(|id, _| left.iter().any(|it| it.0.name == *id));
}

/// A driver that has left volumes may have ended, or hang. If it does not come back, each of
/// those volumes says so.
pub async fn restart_driver_if_needed(storage: &Storage, probed: &ProbedCluster) {
    let is_needed = !lock(&storage.leaked_volumes).is_empty();
    if let (Plugins::Programs(programs), true) = (&*storage.plugins, is_needed) {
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
    // A leaked volume does not say which class made it, so each class's secrets are tried.
    let class = |mode| storage.classes.get(mode, Binding::Immediate);
    let (first, other) = (class(Mode::Block), class(Mode::Filesystem));
    match delete_as(storage, probed, volume, first).await {
        Err(_) if other != first => delete_as(storage, probed, volume, other).await,
        deleted => deleted,
    }
}

async fn delete_as(
    storage: &Storage,
    probed: &ProbedCluster,
    volume: &LeakedVolume,
    class: &serde_json::Value,
) -> Result {
    let any = (Mode::Block, AccessMode::ReadWriteOnce, "");
    let mut requests = Requests::new(storage, probed, class, any).await;
    requests.volume.volume_id = volume.name.clone();
    let time = storage.call_time();
    let to = |rpc: Rpc, node| storage.plugins.endpoint(probed, rpc.callee(node));
    for (number, node) in (1..).zip(&storage.nodes) {
        let Some(held) = volume.held.get(&node.node) else {
            continue;
        };
        // Unless an earlier call is still at work, the deletion is tried, and its answer counts.
        let unpublishes = (held.published.iter()).map(|it| (Rpc::NodeUnpublishVolume, it));
        let unstages = held.staged.iter().map(|it| (Rpc::NodeUnstageVolume, it));
        for (rpc, path) in Vec::from_iter(unpublishes.chain(unstages)) {
            // A `contract` step that was cut short may still keep it busy.
            probed
                .probe(number)
                .run([Request::LetGo(path.into())])
                .await?;
            let reply = to(rpc, number)?
                .call::<Empty>(probed, rpc, &requests.undo(path), time)
                .await;
            if let Ok(reply) = reply
                && reply.code == GrpcCode::Aborted
            {
                return reply.into_result().map(drop);
            }
        }
        if storage.driver.attaches {
            let (rpc, request) = (Rpc::ControllerUnpublishVolume, requests.detach(&node.id));
            let _ = to(rpc, 1)?.call::<Empty>(probed, rpc, &request, time).await;
        }
    }
    let (rpc, request) = (Rpc::DeleteVolume, requests.delete());
    let deleted = to(rpc, 1)?.call::<Empty>(probed, rpc, &request, time).await;
    deleted?.into_result().map(drop)
}

//! What is left to do once a trial's history has ended.

use std::time::Duration;

use super::clean_up::{has_no_volumes_but, has_wound_down};
use super::context::Context;
use super::parts::Trial;
use super::{volumes, workloads};
use crate::error::{Doing, Result};
use crate::history::{Time, World};
use crate::objects::{NAMESPACES, PODS};
use crate::probe::Request;
use crate::system::lock;

const TEAR_DOWN_TIME: Duration = Duration::from_secs(300);

/// `keep` leaves the trial's objects to look at.
pub async fn tear_down(trial: &Trial, was_cut_short: bool, keep: bool) -> Result {
    let (cx, env) = (&trial.cx, &trial.cx.env);
    if env.health.is_broken() {
        return Ok(());
    }
    // They may be mounted in a pod's folder.
    crate::storage::sweep::own(&env.storage, &env.probed, &cx.own_volumes).await;
    let removal = async {
        if was_cut_short {
            env.health.depends_on(trial.faults.lift().await)?;
            workloads::delete_all(cx).await?;
            // Without their controller, the pods would run on and crowd out later trials.
            let gone = cx.history.wait(cx.timeout(None), has_wound_down);
            env.probed.stop.run_until_cancelled(gone).await;
        }
        let goes_anyway = env.is_throwaway() && env.storage.spec.is_loop();
        match goes_anyway || keep {
            true => Ok(()),
            false => remove_by_force(cx).await,
        }
    };
    let removed = tokio::select! {
        removed = in_time(removal) => removed,
        // The sweep deletes what is left, or lists it.
        () = stalls_after_a_stop(cx) => Ok(()),
    };
    // Whatever came of that, the trial's programs must not run on beside later trials.
    let pods = (cx.history).look(|world| Vec::from_iter(world.all_pods.keys().cloned()));
    (env.probed.probes.iter()).for_each(|probe| probe.tell(Request::Unfollow(pods.clone())));
    removed.and(in_time(cx.subject.stop()).await)
}

/// Ends when nothing has changed for the grace period, or three such periods after the stop.
async fn stalls_after_a_stop(cx: &Context) {
    cx.env.probed.stop.cancelled().await;
    let (stopped, grace) = (cx.history.now(), cx.env.probed.grace.as_millis() as Time);
    loop {
        let changed = cx.history.look(|world| world.last_change.0);
        let end = changed.clamp(stopped, stopped + 2 * grace) + grace;
        match end.saturating_sub(cx.history.now()) {
            0 => return,
            left => tokio::time::sleep(Duration::from_millis(left)).await,
        }
    }
}

/// Deletes what Kubernetes has not, and returns whether the storage is then free of this trial.
pub async fn sweep(cx: &Context) -> bool {
    let (env, leaked_volumes) = (&cx.env, cx.history.look(World::leaked_volumes));
    let own_volumes = lock(&cx.own_volumes).all();
    let has_none = own_volumes.is_empty();
    env.storage.remember(own_volumes);
    if env.storage.spec.is_loop() {
        has_none
    } else if env.health.is_broken() || env.probed.stop.is_cancelled() {
        env.storage.remember(leaked_volumes);
        false
    } else {
        crate::storage::sweep::now(&env.storage, &env.probed, leaked_volumes).await && has_none
    }
}

/// A subject that is at fault must not keep a cluster from being cleaned.
async fn remove_by_force(cx: &Context) -> Result {
    let history = &cx.history;
    let has_wound_down = history.wait(cx.timeout(None), has_wound_down).await.is_ok();
    // KubeVirt never lets go of a migration that has outlived its VM.
    for kind in (cx.vm_kinds()).filter(|it| !has_wound_down || *it == cx.kinds().migrations) {
        let objects = cx.objects(kind);
        for name in objects.names("").await? {
            objects.remove_finalizers(&name).await?;
        }
    }
    cx.objects(PODS).delete_all("").await?;
    volumes::delete_all(cx).await?;
    let are_gone = |world: &World| has_no_volumes_but(world, &[]);
    let deleted = history.wait(cx.timeout(None), are_gone).await;
    volumes::delete_classes(cx).await?;
    cx.all(NAMESPACES).delete(&cx.namespace, false).await?;
    deleted.doing("delete every volume")
}

async fn in_time(work: impl Future<Output = Result>) -> Result {
    (tokio::time::timeout(TEAR_DOWN_TIME, work).await).doing("clean up in time")?
}

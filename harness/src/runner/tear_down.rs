//! What is left to do once a trial's history has ended.

use std::sync::Arc;
use std::time::Duration;

use super::clean_up::{has_no_volumes_but, has_wound_down};
use super::trial::Trial;
use crate::error::{Doing, Result};
use crate::history::{Time, World};
use crate::objects::{CLASSES, NAMESPACES, PODS, name_of};
use crate::probe::Request;

const TEAR_DOWN_TIME: Duration = Duration::from_secs(300);

impl Trial {
    /// `keep` leaves the trial's objects to look at.
    pub(super) async fn tear_down(self: &Arc<Self>, was_cut_short: bool, keep: bool) -> Result {
        let probed = &self.env.probed;
        if self.env.router.why_broken().is_some() {
            return Ok(());
        }
        let removal = async {
            if was_cut_short {
                self.lift_faults()
                    .await
                    .inspect_err(|error| self.env.router.mark_broken(error.explain()))?;
                self.delete_consumers().await?;
                // Without their controller, the pods would run on and crowd out later trials.
                let gone = self
                    .recorder
                    .wait(self.timeout(None), |it| has_wound_down(it, 0));
                probed.stop.run_until_cancelled(gone).await;
            }
            let goes_anyway =
                probed.cluster.facts().is_throwaway && self.env.storage.spec.is_loop();
            match goes_anyway || keep {
                true => Ok(()),
                false => self.remove_by_force().await,
            }
        };
        let removed = tokio::select! {
            removed = in_time(removal) => removed,
            // The sweep deletes what is left, or lists it.
            () = self.stalls_after_a_stop() => Ok(()),
        };
        // Whatever came of that, the trial's programs must not run on beside later trials.
        let pods = (self.recorder).look(|world| Vec::from_iter(world.all_pods.keys().cloned()));
        (probed.probes.iter()).for_each(|probe| probe.tell(Request::Unfollow(pods.clone())));
        removed.and(in_time(self.subject.stop(probed)).await)
    }

    /// Ends when nothing has changed for the grace period, or three such periods after the stop.
    async fn stalls_after_a_stop(&self) {
        let probed = &self.env.probed;
        probed.stop.cancelled().await;
        let (stopped, grace) = (self.recorder.now(), probed.grace.as_millis() as Time);
        loop {
            let changed = self.recorder.look(|world| world.last_change.0);
            let end = changed.clamp(stopped, stopped + 2 * grace) + grace;
            match end.saturating_sub(self.recorder.now()) {
                0 => return,
                left => tokio::time::sleep(Duration::from_millis(left)).await,
            }
        }
    }

    /// Deletes what Kubernetes has not, and returns whether the storage is then free of this trial.
    pub(super) async fn sweep(&self) -> bool {
        let (env, leaked_volumes) = (&self.env, self.recorder.look(World::leaked_volumes));
        if env.storage.spec.is_loop() {
            true
        } else if env.router.why_broken().is_some() || env.probed.stop.is_cancelled() {
            env.storage.remember(leaked_volumes);
            false
        } else {
            env.storage.sweep(&env.probed, leaked_volumes).await
        }
    }

    /// A subject that is at fault must not keep a cluster from being cleaned.
    async fn remove_by_force(&self) -> Result {
        let client = &self.env.probed.run.client;
        if self
            .recorder
            .wait(self.timeout(None), |world| has_wound_down(world, 0))
            .await
            .is_err()
        {
            for vm in self.recorder.look(|world| {
                world
                    .vms
                    .values()
                    .map(|it| it.name.clone())
                    .collect::<Vec<_>>()
            }) {
                self.subject.vms.remove_finalizers(&vm).await?;
            }
        }
        self.objects(PODS).delete_all("").await?;
        self.delete_volumes().await?;
        let deleted = self
            .recorder
            .wait(self.timeout(None), |it| has_no_volumes_but(it, &[]))
            .await;
        for volume in self.plan.volumes.values() {
            let class = self.class_of(volume);
            if !self.env.storage.classes.is_shared(&class) {
                CLASSES.all(client).delete(name_of(&class), false).await?;
            }
        }
        NAMESPACES
            .all(client)
            .delete(&self.namespace, false)
            .await?;
        deleted.doing("delete every volume")
    }
}

async fn in_time(work: impl Future<Output = Result>) -> Result {
    (tokio::time::timeout(TEAR_DOWN_TIME, work).await).doing("clean up in time")?
}

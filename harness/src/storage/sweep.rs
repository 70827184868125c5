//! Deletes what a trial has left in a vendor's storage, which may outlast the cluster and cost money.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use plugfest_agent::protocol::CsiRequest;

use super::endpoint::{CONTROLLER, node_plugin};
use super::{Plugins, Storage};
use crate::error::{Error, Result};
use crate::history::LeakedVolume;
use crate::objects::PVS;
use crate::probed_cluster::ProbedCluster;
use crate::scenario::Mode;
use crate::system::lock;

const CALL_TIME: Duration = Duration::from_secs(15);

impl Storage {
    /// Returns whether all are gone. Those that are not get another try when the storage closes.
    pub async fn sweep(&self, probed: &ProbedCluster, leaked_volumes: Vec<LeakedVolume>) -> bool {
        let left = self.try_to_delete(probed, leaked_volumes).await;
        let is_clean = left.is_empty();
        self.remember(left.into_iter().map(|(leaked_volume, _)| leaked_volume));
        is_clean
    }

    pub fn remember(&self, leaked_volumes: impl IntoIterator<Item = LeakedVolume>) {
        lock(&self.leaked_volumes).extend(leaked_volumes);
    }

    /// A driver that has left volumes may have ended, or hang. If it does not come back, each of
    /// those volumes says so.
    pub async fn revive_if_needed(&self, probed: &ProbedCluster) {
        let is_needed = !lock(&self.leaked_volumes).is_empty();
        if let (Plugins::Programs(programs), true) = (&self.plugins, is_needed) {
            let restart = async |process| {
                programs.kill(probed, process).await?;
                programs.revive(probed, process).await
            };
            join_all(programs.processes().map(restart)).await;
        }
    }

    /// Returns what could not be deleted, in words.
    pub async fn sweep_for_the_last_time(&self, probed: &ProbedCluster) -> Vec<String> {
        let leaked_volumes = std::mem::take(&mut *lock(&self.leaked_volumes));
        let left = self.try_to_delete(probed, leaked_volumes).await.into_iter();
        let describe = |(leaked_volume, error): (LeakedVolume, Error)| {
            let why = probed.secrets.blank_or_withhold(&error.explain());
            format!("{} ({why})", probed.secrets.blank(&leaked_volume.name))
        };
        left.map(describe).collect()
    }

    async fn try_to_delete(
        &self,
        probed: &ProbedCluster,
        leaked_volumes: Vec<LeakedVolume>,
    ) -> Vec<(LeakedVolume, Error)> {
        let outcomes = join_all(leaked_volumes.iter().map(|it| self.delete(probed, it))).await;
        let failures = leaked_volumes.into_iter().zip(outcomes);
        failures
            .filter_map(|(leaked_volume, outcome)| Some((leaked_volume, outcome.err()?)))
            .collect()
    }

    async fn delete(&self, probed: &ProbedCluster, leaked_volume: &LeakedVolume) -> Result {
        let say = |why: String| Err(Error::Reported(why));
        if !leaked_volume.has_a_handle {
            return say(
                "CreateVolume got no sure answer for this name, so it may exist".to_owned(),
            );
        }
        let is_gated = self.capabilities.gated.is_ok();
        // On a cluster that lasts, Kubernetes is still trying, and must not be pulled from under.
        for pv in leaked_volume
            .pvs
            .iter()
            .filter(|_| !is_gated || !probed.cluster.facts().is_throwaway)
        {
            if PVS.all(&probed.run.client).get(pv).await?.is_some() {
                return say(format!("its PV {pv} is still there"));
            }
        }
        if !is_gated {
            return Ok(());
        }
        let (handle, time) = (
            || leaked_volume.name.clone(),
            CALL_TIME + self.spec.timeouts.calls,
        );
        for (index, node) in self.nodes.iter().enumerate() {
            let Some(held) = leaked_volume.held.get(&node.node) else {
                continue;
            };
            let plugin = self.plugins.endpoint(probed, node_plugin(index + 1))?;
            let unpublish = held
                .published
                .iter()
                .cloned()
                .map(|path| CsiRequest::Unpublish {
                    handle: handle(),
                    path,
                });
            let unstage = held.staged.iter().cloned().map(|path| CsiRequest::Unstage {
                handle: handle(),
                path,
            });
            // Whatever these answer, the deletion is tried, and its answer is the one that counts.
            for csi_request in unpublish.chain(unstage).collect::<Vec<_>>() {
                let _ = plugin
                    .send(probed, csi_request, &BTreeMap::new(), time)
                    .await;
            }
            if self.driver.attaches {
                let detach = CsiRequest::Detach {
                    handle: handle(),
                    node_id: node.id.clone(),
                };
                let _ = self
                    .send_with_secrets(probed, "controller-publish", detach, time)
                    .await;
            }
        }
        let delete = CsiRequest::Delete { handle: handle() };
        self.send_with_secrets(probed, "provisioner", delete, time)
            .await
    }

    /// A leaked volume does not say which class made it, so each class's secrets are tried.
    async fn send_with_secrets(
        &self,
        probed: &ProbedCluster,
        call: &str,
        csi_request: CsiRequest,
        time: Duration,
    ) -> Result {
        let controller = self.plugins.endpoint(probed, CONTROLLER)?;
        let first = (self.classes.secrets_for(probed, Mode::Block, call)).await;
        let other = (self.classes.secrets_for(probed, Mode::Filesystem, call)).await;
        match controller
            .send(probed, csi_request.clone(), &first, time)
            .await
        {
            Err(_) if other != first => controller.send(probed, csi_request, &other, time).await,
            reply => reply,
        }
        .map(drop)
    }
}

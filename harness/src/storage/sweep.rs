//! Deletes what a trial has left in a vendor's storage, which may outlast the cluster and cost money.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;

use super::errands::Errand;
use super::{CONTROLLER, Plugins, Storage, node_plugin};
use crate::error::{Error, Result};
use crate::history::Remnant;
use crate::objects::PVS;
use crate::scenario::Mode;
use crate::stage::Stage;
use crate::system::lock;

const CALL_TIME: Duration = Duration::from_secs(15);

impl Storage {
    /// Returns whether all are gone. Those that are not get another try when the storage closes.
    pub async fn sweep(&self, stage: &Stage, remnants: Vec<Remnant>) -> bool {
        let left = self.try_to_delete(stage, remnants).await;
        let is_clean = left.is_empty();
        self.remember(left.into_iter().map(|(remnant, _)| remnant));
        is_clean
    }

    pub fn remember(&self, remnants: impl IntoIterator<Item = Remnant>) {
        lock(&self.remnants).extend(remnants);
    }

    /// A driver that has left volumes may have ended, or hang. If it does not come back, each of
    /// those volumes says so.
    pub async fn revive_if_needed(&self, stage: &Stage) {
        let is_needed = !lock(&self.remnants).is_empty();
        if let (Plugins::Programs(programs), true) = (&self.plugins, is_needed) {
            let restart = async |process| {
                programs.kill(stage, process).await?;
                programs.revive(stage, process).await
            };
            join_all(programs.processes().map(restart)).await;
        }
    }

    /// Returns what could not be deleted, in words.
    pub async fn sweep_for_the_last_time(&self, stage: &Stage) -> Vec<String> {
        let remnants = std::mem::take(&mut *lock(&self.remnants));
        let left = self.try_to_delete(stage, remnants).await.into_iter();
        let describe = |(remnant, error): (Remnant, Error)| {
            let why = stage.secrets.blank_or_withhold(&error.explain());
            format!("{} ({why})", stage.secrets.blank(&remnant.name))
        };
        left.map(describe).collect()
    }

    async fn try_to_delete(&self, stage: &Stage, remnants: Vec<Remnant>) -> Vec<(Remnant, Error)> {
        let outcomes = join_all(remnants.iter().map(|it| self.delete(stage, it))).await;
        let failures = remnants.into_iter().zip(outcomes);
        failures
            .filter_map(|(remnant, outcome)| Some((remnant, outcome.err()?)))
            .collect()
    }

    async fn delete(&self, stage: &Stage, remnant: &Remnant) -> Result {
        let say = |why: String| Err(Error::Reported(why));
        if !remnant.has_a_handle {
            return say(
                "CreateVolume got no sure answer for this name, so it may exist".to_owned(),
            );
        }
        let is_gated = self.abilities.gated.is_ok();
        // On a cluster that lasts, Kubernetes is still trying, and must not be pulled from under.
        for pv in remnant
            .pvs
            .iter()
            .filter(|_| !is_gated || !stage.cluster.facts().is_throwaway)
        {
            if PVS.all(&stage.run.client).get(pv).await?.is_some() {
                return say(format!("its PV {pv} is still there"));
            }
        }
        if !is_gated {
            return Ok(());
        }
        let (handle, time) = (
            || remnant.name.clone(),
            CALL_TIME + self.spec.timeouts.calls,
        );
        for (index, node) in self.nodes.iter().enumerate() {
            let Some(held) = remnant.held.get(&node.node) else {
                continue;
            };
            let plugin = self.plugins.endpoint(stage, node_plugin(index + 1))?;
            let unpublish = held
                .published
                .iter()
                .cloned()
                .map(|path| Errand::Unpublish {
                    handle: handle(),
                    path,
                });
            let unstage = held.staged.iter().cloned().map(|path| Errand::Unstage {
                handle: handle(),
                path,
            });
            // Whatever these answer, the deletion is tried, and its answer is the one that counts.
            for errand in unpublish.chain(unstage).collect::<Vec<_>>() {
                let _ = plugin.send(stage, errand, &BTreeMap::new(), time).await;
            }
            if self.driver.attaches {
                let detach = Errand::Detach {
                    handle: handle(),
                    node_id: node.id.clone(),
                };
                let _ = self
                    .send_with_secrets(stage, "controller-publish", detach, time)
                    .await;
            }
        }
        let delete = Errand::Delete { handle: handle() };
        self.send_with_secrets(stage, "provisioner", delete, time)
            .await
    }

    /// A remnant does not say which class made it, so each class's secrets are tried.
    async fn send_with_secrets(
        &self,
        stage: &Stage,
        call: &str,
        errand: Errand,
        time: Duration,
    ) -> Result {
        let controller = self.plugins.endpoint(stage, CONTROLLER)?;
        let first = (self.classes.secrets_for(stage, Mode::Block, call)).await;
        let other = (self.classes.secrets_for(stage, Mode::Filesystem, call)).await;
        match controller.send(stage, errand.clone(), &first, time).await {
            Err(_) if other != first => controller.send(stage, errand, &other, time).await,
            reply => reply,
        }
        .map(drop)
    }
}

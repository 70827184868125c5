//! The gate at `terminating`: a finalizer that keeps a deleted attachment pod's object there.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::api::Patch;
use serde_json::json;
use tokio::sync::watch;

use super::gates::{Gates, Release};
use crate::error::Result;
use crate::gate::Match;
use crate::history::{Event, Life, Role, World};
use crate::objects::{PODS, status_of};
use crate::runner::trial::context::Context;
use crate::scenario::Gate;

struct Delay {
    cx: Arc<Context>,
    gates: Arc<Gates>,
    finalizer: String,
    /// The pods that were dealt with, and whether they were live then.
    seen: BTreeSet<(String, bool)>,
    held: BTreeSet<String>,
}

/// Returns once the pods that are there have the finalizer.
pub async fn delay(
    cx: &Arc<Context>,
    gates: &Arc<Gates>,
    gate: &Gate,
    mut released: watch::Receiver<Release>,
) -> Result {
    let mut delay = Delay {
        cx: cx.clone(),
        gates: gates.clone(),
        finalizer: format!("plugfest.test/{}", gate.name),
        seen: BTreeSet::new(),
        held: BTreeSet::new(),
    };
    while let Some(pod) = cx.history.look(|world| delay.next(world)) {
        delay.deal_with(pod).await?;
    }
    cx.spawn(async move {
        loop {
            tokio::select! {
                pod = delay.cx.history.until(|judge| delay.next(judge.world())) => delay.deal_with(pod).await?,
                _ = released.changed() => break,
            }
        }
        for pod in &delay.held {
            delay.set_finalizer(pod, false).await?;
        }
        Ok(())
    });
    Ok(())
}

impl Delay {
    /// An attachment pod that is new or newly deleted, and whether it is live.
    fn next(&self, world: &World) -> Option<(String, bool)> {
        let pods = (world.pods.values()).filter(|pod| pod.role == Role::Attachment);
        pods.map(|pod| (pod.name.clone(), pod.life == Life::Live))
            .find(|it| !self.seen.contains(it))
    }

    async fn deal_with(&mut self, (pod, is_live): (String, bool)) -> Result {
        self.seen.insert((pod.clone(), is_live));
        if is_live && self.set_finalizer(&pod, true).await? {
            self.held.insert(pod);
        } else if self.held.contains(&pod) {
            match self.gates.hit_by(&Match::Terminating) {
                Some(hit) => self.cx.history.record(Event::Hit {
                    gate: hit.gate.name,
                    what: format!("the deletion of pod {pod}"),
                }),
                None => drop(self.set_finalizer(&pod, false).await?),
            }
        }
        Ok(())
    }

    /// Returns whether it could: a pod that is already deleted takes no new finalizer.
    async fn set_finalizer(&self, pod: &str, present: bool) -> Result<bool> {
        let key = match present {
            true => "finalizers",
            false => "$deleteFromPrimitiveList/finalizers",
        };
        let patch = json!({"metadata": {key: [self.finalizer]}});
        let pods = self.cx.objects(PODS);
        match pods.patch(pod, Patch::Strategic(&patch)).await {
            Err(error) if status_of(&error) == Some(422) => Ok(false),
            patched => patched.map(|pod| pod.is_some()),
        }
    }
}

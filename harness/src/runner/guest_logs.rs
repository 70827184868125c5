//! The guests' results by way of their pods' logs, where no probe can read them.

use std::sync::Arc;

use futures::{AsyncBufReadExt, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, LogParams};

use super::trial::Trial;
use crate::error::{Doing, Error, Result};
use crate::history::Event;
use crate::scenario::PodPhase;

impl Trial {
    /// The last lines of a pod that is deleted can be lost. Those writes are then not demanded.
    pub(super) async fn follow_log(self: Arc<Self>, uid: String) -> Result {
        let started = |judge: &crate::invariant::Judge| {
            judge
                .world()
                .pods
                .get(&uid)
                .filter(|it| it.phase == PodPhase::Running)
                .cloned()
        };
        let pod = self.recorder.until(started).await;
        let pods = Api::<Pod>::namespaced(self.env.probed.run.client.clone(), &self.namespace);
        let log = pods
            .log_stream(
                &pod.name,
                &LogParams {
                    follow: true,
                    ..Default::default()
                },
            )
            .await;
        let mut lines = log
            .doing(format!("follow the log of pod {}", pod.name))?
            .lines();
        while let Some(Ok(line)) = lines.next().await {
            if let Ok(report) = serde_json::from_str(&line) {
                self.record(Event::Io {
                    node: pod.node.clone(),
                    pod: uid.clone(),
                    report,
                });
            }
        }
        match self.recorder.look(|world| world.owner_of(&uid).is_some()) {
            true => Err(Error::Reported(format!(
                "the log of pod {} ended before the pod did",
                pod.name
            ))),
            false => Ok(()),
        }
    }
}

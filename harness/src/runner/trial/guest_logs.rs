//! The guests' results by way of their pods' logs, where no probe can read them.

use std::sync::Arc;

use futures::{AsyncBufReadExt, StreamExt};

use super::context::Context;
use crate::error::{Doing, Result};
use crate::history::Event;
use crate::invariant::Judge;
use crate::objects::PODS;
use crate::scenario::PodPhase;

/// The last lines of a pod that is deleted can be lost. Those writes are then not demanded.
pub async fn follow_log(cx: Arc<Context>, uid: String) -> Result {
    let started = |judge: &Judge| {
        let pod = judge.world().pods.get(&uid);
        pod.filter(|it| it.phase == PodPhase::Running).cloned()
    };
    let pod = cx.history.until(started).await;
    let mut lines = std::pin::pin!(cx.objects(PODS).follow_log(&pod.name).await?.lines());
    while let Some(Ok(line)) = lines.next().await {
        if let Ok(report) = serde_json::from_str(&line) {
            let (node, pod) = (pod.node.clone(), uid.clone());
            cx.history.record(Event::Io { node, pod, report });
        }
    }
    if cx.history.look(|world| world.owner_of(&uid).is_none()) {
        return Ok(());
    }
    Err("it ended before the pod did").doing(format!("follow the log of pod {}", pod.name))
}

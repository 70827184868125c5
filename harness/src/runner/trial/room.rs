//! Ends a trial without a verdict when its pod waits for room on a user's node.

use std::sync::Arc;
use std::time::Duration;

use super::context::Context;
use crate::error::{Error, Result};
use crate::history::World;
use crate::objects::{PODS, Pod};
use crate::runner::room::Amounts;

const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
/// A pod of the last trial may be about to go.
const LOOKS: u32 = 5;

pub async fn watch(cx: Arc<Context>) -> Result {
    let is_waiting = |world: &World| world.pods.values().any(|it| it.node.is_empty());
    let mut in_a_row = 0;
    loop {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        let lack = match cx.history.look(is_waiting) {
            // A step may have killed the API server.
            true => find_lack(&cx).await.ok().flatten(),
            false => None,
        };
        in_a_row = if lack.is_some() { in_a_row + 1 } else { 0 };
        if let Some(problem) = lack.filter(|_| in_a_row >= LOOKS) {
            return Err(Error::unmet(
                problem,
                "give fewer --jobs, or make room on that node",
            ));
        }
    }
}

async fn find_lack(cx: &Context) -> Result<Option<String>> {
    let mut pods: Vec<Pod> = cx.objects(PODS).read_all("").await?;
    pods.retain(|pod| {
        let scheduled = pod.status.conditions.get("PodScheduled");
        scheduled.is_some_and(|it| it.reason.as_deref() == Some("Unschedulable"))
    });
    for node in (1..=cx.plan.nodes)
        .map(|it| cx.node_name(it))
        .filter(|_| !pods.is_empty())
    {
        let free = Amounts::free_on(cx.env.client(), node).await?;
        for pod in &pods {
            if let Some(resource) = free.lack_for(Amounts::requested_by(pod)) {
                let name = &pod.metadata.name;
                return Ok(Some(format!(
                    "pod {name} cannot be scheduled, and node {node} has run out of {resource}"
                )));
            }
        }
    }
    Ok(None)
}

//! How much more a user's nodes can take. A pod that finds no room is no fault of what is under test.

use std::collections::BTreeMap;

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::document::parse_quantity;
use crate::error::{Error, Result};
use crate::objects::{NODES, Node, PODS, Pod};
use crate::probed_cluster::ProbedCluster;
use crate::scenario::{Action, Plan, PodPhase};

const RESOURCES: [&str; 3] = ["pods", "cpu", "memory"];
/// A launcher, and two attachment pods during a handover.
const PODS_PER_VM: usize = 3;

/// For each of [`RESOURCES`], in thousandths for the processor.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amounts([i64; 3]);

impl Amounts {
    fn read(quantities: &BTreeMap<String, String>) -> Self {
        let read = |name: &str| match (name, quantities.get(name)?) {
            ("cpu", it) if let Some(thousandths) = it.strip_suffix('m') => thousandths.parse().ok(),
            ("cpu", it) => parse_quantity(it)?.checked_mul(1000),
            (_, it) => parse_quantity(it),
        };
        Self(RESOURCES.map(|it| read(it).unwrap_or(0)))
    }

    pub fn requested_by(pod: &Pod) -> Self {
        let containers = pod.spec.containers.iter();
        let each = containers.map(|it| Self::read(&it.resources.requests));
        each.fold(Self([1, 0, 0]), |sum, it| sum.with(it, i64::saturating_add))
    }

    fn with(self, other: Self, join: fn(i64, i64) -> i64) -> Self {
        Self(std::array::from_fn(|it| join(self.0[it], other.0[it])))
    }

    fn left_on(node: &Node, pods: &[Pod]) -> Self {
        let has_ended =
            |it: &Pod| matches!(it.status.phase, PodPhase::Succeeded | PodPhase::Failed);
        let taken = pods
            .iter()
            .filter(|it| !has_ended(it))
            .map(Self::requested_by);
        taken.fold(Self::read(&node.status.allocatable), |left, it| {
            left.with(it, i64::saturating_sub)
        })
    }

    pub async fn free_on(client: &kube::Client, node: &str) -> Result<Self> {
        let pods = PODS
            .all(client)
            .read_where(&format!("spec.nodeName={node}"))
            .await?;
        Ok(Self::left_on(&NODES.all(client).need(node).await?, &pods))
    }

    /// The resource of which there is less than `needed`.
    pub fn lack_for(self, needed: Self) -> Option<&'static str> {
        let is_short = |it: &usize| needed.0[*it] > self.0[*it].max(0);
        (0..RESOURCES.len()).find(is_short).map(|it| RESOURCES[it])
    }
}

/// One for each pod that the fullest of the trials' nodes still takes.
pub struct PodSlots {
    all: usize,
    free: Semaphore,
}

impl PodSlots {
    pub async fn of(probed: &ProbedCluster) -> Result<Self> {
        let mut all = Semaphore::MAX_PERMITS;
        for node in &probed.cluster.facts().nodes {
            let free = Amounts::free_on(&probed.run.client, node).await?.0[0].max(0) as usize;
            if free < PODS_PER_VM {
                return Err(Error::unmet(
                    format!(
                        "node {node} has room for {free} more pods, and a trial needs {PODS_PER_VM}"
                    ),
                    "move some pods off it, or give it a taint so that plugfest takes another node",
                ));
            }
            all = all.min(free);
        }
        Ok(Self {
            all,
            free: Semaphore::new(all),
        })
    }

    /// A trial that may need more than there are runs alone.
    pub async fn take(&self, plan: &Plan) -> Option<SemaphorePermit<'_>> {
        let needed = most_pods(plan).min(self.all);
        self.free.acquire_many(needed as u32).await.ok()
    }
}

/// A slow disk can keep an attachment pod of its own, and an import has one too.
fn most_pods(plan: &Plan) -> usize {
    let steps = plan.all_steps().into_iter();
    let plain = steps
        .filter(|it| matches!(it.action, Action::Pod { .. }))
        .count();
    PODS_PER_VM * plan.vms.len() + plain + plan.volumes.len().saturating_sub(1)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::objects::parse;

    fn object<T: serde::de::DeserializeOwned>(spec: Value, status: Value) -> T {
        let metadata = json!({"name": "n", "uid": "u", "resourceVersion": "1"});
        parse(
            "objects",
            &json!({"metadata": metadata, "spec": spec, "status": status}),
        )
        .unwrap()
    }

    fn pod(phase: &str, requests: Value) -> Pod {
        let container = json!({"name": "c", "image": "i", "resources": {"requests": requests}});
        object(json!({"containers": [container]}), json!({"phase": phase}))
    }

    #[rstest::rstest]
    #[case("2", json!({}), None)]
    #[case("1", json!({}), Some("pods"))]
    #[case("2", json!({"cpu": "500m", "memory": "1Gi"}), None)]
    #[case("2", json!({"cpu": "501m"}), Some("cpu"))]
    #[case("2", json!({"memory": "1025Mi"}), Some("memory"))]
    fn a_pod_fits_into_what_the_pods_that_have_not_ended_leave(
        #[case] most: &str,
        #[case] requests: Value,
        #[case] lack: Option<&str>,
    ) {
        let node = object(
            json!({}),
            json!({"allocatable": {"pods": most, "cpu": "2", "memory": "2Gi"}}),
        );
        let others =
            ["Running", "Failed"].map(|it| pod(it, json!({"cpu": "1500m", "memory": "1Gi"})));
        let needed = Amounts::requested_by(&pod("Pending", requests));
        assert_eq!(Amounts::left_on(&node, &others).lack_for(needed), lack);
    }
}

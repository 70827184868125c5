//! One taint of a Node, among those that Kubernetes adds and removes meanwhile.

use std::time::Duration;

use kube::api::Patch;
use serde_json::{Value, json};

use super::api::NODES;
use crate::error::Result;
use crate::system::until;

const CONFLICT_TIME: Duration = Duration::from_secs(30);

/// With no `effect`, it is taken off. A Node that is not there stays so.
pub async fn set_taint(
    client: &kube::Client,
    node: &str,
    key: &str,
    effect: Option<&str>,
) -> Result {
    let nodes = NODES.all(client);
    let change = || async {
        let Some(found) = nodes.get(node).await? else {
            return Ok(());
        };
        let others = found["spec"]["taints"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|it| it["key"] != key);
        let taints: Value = others
            .cloned()
            .chain(effect.map(|it| json!({"key": key, "effect": it})))
            .collect();
        let metadata = json!({"resourceVersion": found["metadata"]["resourceVersion"]});
        let patch = json!({"metadata": metadata, "spec": {"taints": taints}});
        nodes.patch(node, Patch::Merge(&patch)).await.map(drop)
    };
    until(CONFLICT_TIME, change).await
}

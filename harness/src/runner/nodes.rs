//! Edits of Nodes, and putting them back.

use std::collections::BTreeMap;

use kube::api::Patch;
use serde_json::{Value, json};

use crate::error::Result;
use crate::objects::{NAMESPACES, NODES, name_of};
use crate::probed_cluster::ProbedCluster;
use crate::storage::Storage;
use crate::subject::{Implementation, virt_controller};

const REPAIR: &str = "plugfest.test/node-repair-";

pub(super) async fn labels_of_nodes(probed: &ProbedCluster) -> Result<Vec<Value>> {
    let (nodes, mut labels) = (NODES.all(&probed.run.client), Vec::new());
    for name in &probed.cluster.facts().nodes {
        let node = nodes.get(name).await?.unwrap_or_default();
        labels.push(node["metadata"]["labels"].clone());
    }
    Ok(labels)
}

/// A node's label need not be its name.
pub(super) fn selector(labels: &Value) -> Value {
    const HOSTNAME: &str = "kubernetes.io/hostname";
    json!({HOSTNAME: labels[HOSTNAME]})
}

/// Adds the label that a controller of ours needs, and plans to take it off again. Likewise for those
/// of the driver's topology, which kubelet adds and leaves when the driver goes.
pub(super) async fn label_nodes(
    probed: &ProbedCluster,
    namespace: &str,
    implementation: &Implementation,
    storage: &Storage,
    before: &[Value],
) -> Result {
    let client = &probed.run.client;
    let needed = matches!(implementation, Implementation::VirtController(_))
        .then_some(virt_controller::NODE_LABEL);
    for (number, (node, before)) in probed.cluster.facts().nodes.iter().zip(before).enumerate() {
        let driver = (storage.nodes.get(number)).filter(|_| storage.spec.brings_its_driver());
        let topology = driver.into_iter().flat_map(|it| it.topology.keys());
        let new = topology
            .map(String::as_str)
            .filter(|it| before.get(it).is_none());
        let changed = new.chain(needed.filter(|it| before[it] != "true"));
        let labels: serde_json::Map<_, _> = changed
            .map(|key| (key.to_owned(), before[key].clone()))
            .collect();
        if !labels.is_empty() {
            let patch = json!({"metadata": {"labels": labels}});
            plan_repair(client, namespace, number, node, &patch).await?;
        }
        if let Some(label) = needed {
            let patch = json!({"metadata": {"labels": {label: "true"}}});
            NODES.all(client).patch(node, Patch::Merge(&patch)).await?;
        }
    }
    Ok(())
}

/// The patch that puts a Node back is kept in the cluster, where it outlives a killed run.
pub(super) async fn plan_repair(
    client: &kube::Client,
    namespace: &str,
    number: usize,
    node: &str,
    patch: &Value,
) -> Result {
    let (key, repair) = (
        format!("{REPAIR}{number:05}"),
        json!([node, patch]).to_string(),
    );
    NAMESPACES
        .all(client)
        .annotate(namespace, &key, Some(repair))
        .await
}

/// Undoes, newest first, the edits of Nodes that a namespace lists.
pub(super) async fn repair_nodes(client: &kube::Client, namespace: &Value) -> Result {
    let annotations: BTreeMap<String, String> =
        serde_json::from_value(namespace["metadata"]["annotations"].clone()).unwrap_or_default();
    for (key, repair) in annotations.into_iter().rev() {
        if let (true, Ok((node, patch))) = (
            key.starts_with(REPAIR),
            serde_json::from_str::<(String, Value)>(&repair),
        ) {
            NODES.all(client).patch(&node, Patch::Merge(&patch)).await?;
            NAMESPACES
                .all(client)
                .annotate(name_of(namespace), &key, None)
                .await?;
        }
    }
    Ok(())
}

/// The merge patch that undoes `patch` on an object that was `before`.
pub(super) fn reverse(patch: &Value, before: &Value) -> Value {
    match patch.as_object().filter(|_| before.is_object()) {
        Some(fields) => fields
            .iter()
            .map(|(key, value)| (key.clone(), reverse(value, &before[key])))
            .collect(),
        None => before.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_patch_is_undone_field_by_field() {
        let before = json!({"metadata": {"labels": {"a": "1", "b": "2"}}, "spec": {"taints": [1]}});
        let patch = json!({"metadata": {"labels": {"a": null, "c": "3"}}, "spec": {"taints": [], "unschedulable": true}});
        let undone = json!({"metadata": {"labels": {"a": "1", "c": null}}, "spec": {"taints": [1], "unschedulable": null}});
        assert_eq!(super::reverse(&patch, &before), undone);
    }
}

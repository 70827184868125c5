//! Edits of Nodes, and putting them back.

use kube::api::Patch;
use serde_json::{Map, Value, json};

use crate::error::{Doing, Result};
use crate::objects::{Metadata, NAMESPACES, NODES, Object, set_taint};
use crate::probed_cluster::ProbedCluster;
use crate::storage::Storage;

const REPAIR: &str = "plugfest.test/node-repair-";

/// Those that take pods.
pub async fn read_nodes(probed: &ProbedCluster) -> Result<Vec<Metadata>> {
    let (all, mut nodes) = (NODES.all(&probed.run.client), Vec::new());
    for name in &probed.cluster.facts().nodes {
        nodes.push(all.need::<Object>(name).await?.metadata);
    }
    Ok(nodes)
}

/// A node's label need not be its name.
pub fn selector(node: &Metadata) -> Result<Value> {
    const HOSTNAME: &str = "kubernetes.io/hostname";
    let label = (node.label(HOSTNAME)).ok_or(format!("it has no label {HOSTNAME}"));
    Ok(json!({HOSTNAME: label.doing(format!("place pods on node {}", node.name))?}))
}

/// Adds the label that the subject has `needed`, and plans to take it off again. Likewise for those
/// of the driver's topology, which kubelet adds and leaves when the driver goes.
pub async fn label_nodes(
    client: &kube::Client,
    namespace: &str,
    needed: Option<&str>,
    storage: &Storage,
    before: &[Metadata],
) -> Result {
    for (number, node) in before.iter().enumerate() {
        let driver = (storage.nodes.get(number)).filter(|_| storage.spec.brings_its_driver());
        let topology = driver.into_iter().flat_map(|it| it.topology.keys());
        let new = (topology.map(String::as_str)).filter(|it| node.label(it).is_none());
        let changed = new.chain(needed.filter(|it| node.label(it) != Some("true")));
        let labels = Map::from_iter(changed.map(|key| (key.to_owned(), json!(node.label(key)))));
        if !labels.is_empty() {
            let patch = json!({"metadata": {"labels": labels}});
            plan_repair(client, namespace, number, &node.name, &patch).await?;
        }
        if let Some(label) = needed {
            let patch = json!({"metadata": {"labels": {label: "true"}}});
            (NODES.all(client).patch(&node.name, Patch::Merge(&patch))).await?;
        }
    }
    Ok(())
}

/// The patch that puts a Node back is kept in the cluster, where it outlives a killed run.
pub async fn plan_repair(
    client: &kube::Client,
    namespace: &str,
    number: usize,
    node: &str,
    patch: &Value,
) -> Result {
    let key = format!("{REPAIR}{number:05}");
    let repair = Some(json!([node, patch]).to_string());
    (NAMESPACES.all(client).annotate(namespace, &key, repair)).await
}

/// Likewise for one taint.
pub async fn plan_taint_removal(
    client: &kube::Client,
    namespace: &str,
    number: usize,
    node: &str,
    key: &str,
) -> Result {
    plan_repair(client, namespace, number, node, &json!(key)).await
}

/// Undoes, newest first, the edits of Nodes that a namespace lists.
pub async fn repair_nodes(client: &kube::Client, namespace: Metadata) -> Result {
    let (nodes, namespaces) = (NODES.all(client), NAMESPACES.all(client));
    for (key, repair) in namespace.annotations.iter().rev() {
        if key.starts_with(REPAIR)
            && let Ok((node, patch)) = serde_json::from_str::<(String, Value)>(repair)
        {
            match patch.as_str() {
                Some(taint) => set_taint(client, &node, taint, None).await?,
                None => drop(nodes.patch(&node, Patch::Merge(&patch)).await?),
            }
            namespaces.annotate(&namespace.name, key, None).await?;
        }
    }
    Ok(())
}

/// The merge patch that undoes `patch` on an object that was `before`.
pub fn reverse(patch: &Value, before: &Value) -> Value {
    match patch.as_object().filter(|_| before.is_object()) {
        Some(fields) => (fields.iter())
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

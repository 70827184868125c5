//! Which of a user's nodes the trials run on.

use std::cmp::Reverse;

use serde_json::Value;

use crate::cluster::api::node_is_ready;
use crate::error::{Error, Result};
use crate::objects::name_of;

const ZONE: &str = "topology.kubernetes.io/zone";

/// The nodes for trials, and the control plane's if there is exactly one.
pub fn choose_nodes(
    all: &[Value],
    served: &[String],
    most: usize,
) -> Result<(Vec<String>, Option<String>)> {
    let label = |node: &Value, key: &str| node["metadata"]["labels"].get(key).cloned();
    let takes_pods = |node: &&Value| {
        node_is_ready(node).is_ok()
            && label(node, "kubernetes.io/os").is_none_or(|os| os == "linux")
    };
    let mut fit: Vec<_> = all.iter().filter(takes_pods).collect();
    let group = |node: &Value| {
        let is_served = served.iter().any(|it| it == name_of(node));
        (!is_served, label(node, ZONE).map(|it| it.to_string()))
    };
    // A volume can seldom leave its zone, so the largest zone comes first.
    let groups: Vec<_> = fit.iter().map(|it| group(it)).collect();
    fit.sort_by_cached_key(|node| {
        let own = group(node);
        (
            own.0,
            Reverse(groups.iter().filter(|it| **it == own).count()),
            own.1,
        )
    });
    let nodes: Vec<_> = fit
        .iter()
        .take(most)
        .map(|it| name_of(it).to_owned())
        .collect();
    if nodes.is_empty() {
        return Err(Error::unmet(
            "the cluster has no Linux node that is ready and free of taints",
            "see `kubectl describe nodes`",
        ));
    }
    let is_central = |node: &&Value| {
        ["control-plane", "master"]
            .iter()
            .any(|role| label(node, &format!("node-role.kubernetes.io/{role}")).is_some())
    };
    let central: Vec<_> = all
        .iter()
        .filter(is_central)
        .map(|node| name_of(node).to_owned())
        .collect();
    Ok((
        nodes,
        central.first().cloned().filter(|_| central.len() == 1),
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn trials_get_only_ready_linux_nodes_without_taints() {
        let node = |name: &str, ready: &str, labels: Value, taints: Value| {
            let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
            json!({"metadata": {"name": name, "labels": labels}, "spec": {"taints": taints}, "status": status})
        };
        let all = [
            node(
                "central",
                "True",
                json!({"node-role.kubernetes.io/control-plane": ""}),
                json!([{"key": "k", "effect": "NoSchedule"}]),
            ),
            node("down", "Unknown", json!({}), json!([])),
            node(
                "one",
                "True",
                json!({"kubernetes.io/os": "linux"}),
                json!([{"key": "k", "effect": "PreferNoSchedule"}]),
            ),
            node(
                "other",
                "True",
                json!({"kubernetes.io/os": "windows"}),
                json!([]),
            ),
            node("two", "True", json!({}), json!([])),
            node("zero", "True", json!({}), json!([])),
        ];
        assert_eq!(
            choose_nodes(&all, &[], 2).unwrap(),
            (
                vec!["one".to_owned(), "two".to_owned()],
                Some("central".to_owned())
            )
        );
        assert!(choose_nodes(&all[..2], &[], 2).is_err());
    }

    #[test]
    fn nodes_that_have_the_driver_and_share_a_zone_come_first() {
        let all =
            [("a", "1"), ("b", "1"), ("c", "2"), ("d", "3"), ("e", "3")].map(|(name, zone)| {
                let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
                json!({"metadata": {"name": name, "labels": {ZONE: zone}}, "status": status})
            });
        let served = ["b", "c", "d", "e"].map(str::to_owned);
        assert_eq!(choose_nodes(&all, &served, 2).unwrap().0, ["d", "e"]);
    }
}

//! Which of a user's nodes the trials run on.

use std::cmp::Reverse;

use crate::cluster::api::node_is_ready;
use crate::cluster::image::ARCHITECTURE;
use crate::error::{Error, Result};
use crate::objects::{Metadata, Node};

const ZONE: &str = "topology.kubernetes.io/zone";

/// The nodes for trials, and the control plane's if there is exactly one.
pub fn choose_nodes(
    all: &[Node],
    served: &[String],
    most: usize,
) -> Result<(Vec<String>, Option<String>)> {
    let ready = all.iter().filter(|it| node_is_ready(it).is_ok());
    let mut fit = Vec::from_iter(ready.map(|it| &it.metadata));
    fit.retain(|it| it.label("kubernetes.io/os").is_none_or(|os| os == "linux"));
    // The image may be for one processor alone, and is most likely for that of this executable.
    let is_foreign = |it: &Metadata| {
        it.label("kubernetes.io/arch")
            .is_some_and(|it| it != ARCHITECTURE)
    };
    let group = |it: &Metadata| {
        (
            (!served.contains(&it.name), is_foreign(it)),
            it.labels.get(ZONE).cloned(),
        )
    };
    // A volume can seldom leave its zone, so the largest zone comes first.
    let groups = Vec::from_iter(fit.iter().map(|it| group(it)));
    fit.sort_by_cached_key(|node| {
        let own = group(node);
        let size = groups.iter().filter(|it| **it == own).count();
        (own.0, Reverse(size), own.1)
    });
    let nodes = Vec::from_iter(fit.iter().take(most).map(|it| it.name.clone()));
    if nodes.is_empty() {
        return Err(Error::unmet(
            "the cluster has no Linux node that is ready and free of taints",
            "see `kubectl describe nodes`",
        ));
    }
    let roles = ["control-plane", "master"].map(|it| format!("node-role.kubernetes.io/{it}"));
    let is_central = |node: &&Node| roles.iter().any(|it| node.metadata.label(it).is_some());
    match Vec::from_iter(all.iter().filter(is_central))[..] {
        [only] => Ok((nodes, Some(only.metadata.name.clone()))),
        _ => Ok((nodes, None)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn node(name: &str, ready: &str, labels: Value, taint: Option<&str>) -> Node {
        let metadata = json!({"name": name, "uid": "u", "resourceVersion": "1", "labels": labels});
        let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
        let taints = Vec::from_iter(taint.map(|it| json!({"key": "k", "effect": it})));
        let node = json!({"metadata": metadata, "spec": {"taints": taints}, "status": status});
        serde_json::from_value(node).unwrap()
    }

    #[test]
    fn trials_get_only_ready_linux_nodes_without_taints() {
        let role = json!({"node-role.kubernetes.io/control-plane": ""});
        let os = |it| json!({"kubernetes.io/os": it});
        let all = [
            node("central", "True", role, Some("NoSchedule")),
            node("down", "Unknown", json!({}), None),
            node("one", "True", os("linux"), Some("PreferNoSchedule")),
            node("other", "True", os("windows"), None),
            node("two", "True", json!({}), None),
            node("zero", "True", json!({}), None),
        ];
        let (nodes, central) = choose_nodes(&all, &[], 2).unwrap();
        assert_eq!(nodes, ["one", "two"]);
        assert_eq!(central.as_deref(), Some("central"));
        assert!(choose_nodes(&all[..2], &[], 2).is_err());
    }

    #[test]
    fn nodes_of_this_executables_architecture_come_first() {
        let all = [("a", "s390x"), ("b", "s390x"), ("c", ARCHITECTURE)];
        let all = all.map(|(name, it)| node(name, "True", json!({"kubernetes.io/arch": it}), None));
        assert_eq!(choose_nodes(&all, &[], 1).unwrap().0, ["c"]);
    }

    #[test]
    fn nodes_that_have_the_driver_and_share_a_zone_come_first() {
        let all = [("a", "1"), ("b", "1"), ("c", "2"), ("d", "3"), ("e", "3")];
        let all = all.map(|(name, zone)| node(name, "True", json!({ZONE: zone}), None));
        let served = ["b", "c", "d", "e"].map(str::to_owned);
        assert_eq!(choose_nodes(&all, &served, 2).unwrap().0, ["d", "e"]);
    }
}

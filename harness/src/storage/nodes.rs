//! What Kubernetes knows of a driver on each node: its id, its topology and its volume limit.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::capabilities::Skip;
use crate::error::Result;
use crate::objects::{
    ATTACHMENTS, Attachment, CSI_NODES, Kind, Metadata, NODES, Object, api_types, set_taint,
};
use crate::probed_cluster::ProbedCluster;

#[derive(Clone, Debug, Default)]
pub struct Registration {
    pub node: String,
    /// What the driver calls the node.
    pub id: String,
    pub topology: BTreeMap<String, String>,
    pub limit: Option<usize>,
    /// Its volume limit, less what is attached already.
    pub room: Option<usize>,
}

api_types! {
    CsiNode { metadata: Metadata, spec: CsiNodeSpec }
    CsiNodeSpec { #[serde(default)] drivers: Vec<CsiNodeDriver> }
    CsiNodeDriver {
        name: String,
        #[serde(rename = "nodeID")] id: String,
        #[serde(default)] topology_keys: Vec<String>,
        allocatable: Option<Allocatable>,
    }
    Allocatable { count: Option<usize> }
}

impl CsiNode {
    pub fn entry_for(&self, driver: &str) -> Option<&CsiNodeDriver> {
        self.spec.drivers.iter().find(|it| it.name == driver)
    }
}

/// For each of `nodes` in turn, up to the first that does not have the driver.
pub async fn registrations(
    client: &kube::Client,
    nodes: &[String],
    driver: &str,
) -> Result<Vec<Registration>> {
    let mut attachments: Vec<Attachment> = ATTACHMENTS.all(client).read_all("").await?;
    attachments.retain(|it| it.spec.attacher == driver);
    let mut found = Vec::new();
    for node in nodes {
        let csi_node: Option<CsiNode> = CSI_NODES.all(client).read(node).await?;
        let Some(entry) = csi_node.as_ref().and_then(|it| it.entry_for(driver)) else {
            break;
        };
        let Object { mut metadata } = NODES.all(client).need(node).await?;
        (metadata.labels).retain(|key, _| entry.topology_keys.contains(key));
        let here = attachments.iter().filter(|it| it.spec.node_name == *node);
        let taken = here.count();
        let limit = entry.allocatable.as_ref().and_then(|it| it.count);
        found.push(Registration {
            node: node.clone(),
            id: entry.id.clone(),
            topology: metadata.labels,
            limit,
            room: limit.map(|it| it.saturating_sub(taken)),
        });
    }
    Ok(found)
}

/// How many of the first nodes can share a volume, where that is not all `nodes` of them.
pub fn reach(
    found: &[Registration],
    nodes: usize,
    multi_node: Option<bool>,
) -> Option<(usize, Skip)> {
    let first = found.first();
    let is_alike = |it: &&Registration| first.is_some_and(|first| it.topology == first.topology);
    let alike = found.iter().take_while(is_alike).count();
    let is_one_node = |it: &Registration| {
        let mut segments = it.topology.values();
        segments.any(|value| *value == it.node || *value == it.id)
    };
    let node_local =
        Skip::Inapplicable("it needs a driver whose volumes can change nodes".to_owned());
    match multi_node {
        Some(false) => Some((1, node_local)),
        _ if found.is_empty() => None,
        // Its topology names each node, and yet its volumes go from one to another.
        Some(true) if found.len() == nodes => None,
        None if first.is_some_and(is_one_node) => Some((1, node_local)),
        None if alike < found.len() => Some((
            alike,
            Skip::Untestable("the driver puts the nodes in different zones; if a volume can serve them all, say `multiNode: true`".to_owned()),
        )),
        _ => (found.len() < nodes).then(|| {
            let why = format!("the driver runs on only {} of the nodes", found.len());
            (found.len(), Skip::Untestable(why))
        }),
    }
}

/// Meanwhile the scheduler puts what it can on the first node, which no step takes away.
pub async fn preferring_the_first<T>(
    probed: &ProbedCluster,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    const TAINT: &str = "plugfest.test/spare";
    let set = async |effect| {
        for node in probed.cluster.facts().nodes.iter().skip(1) {
            set_taint(&probed.run.client, node, TAINT, effect).await?;
        }
        Ok(())
    };
    set(Some("PreferNoSchedule")).await?;
    let done = work.await;
    set(None).await.and(done)
}

/// The `allowedTopologies` of a class whose volumes these nodes can use.
pub fn allowed_topologies(found: &[Registration]) -> Value {
    let term = |it: &Registration| {
        let each = (it.topology.iter()).map(|(key, value)| json!({"key": key, "values": [value]}));
        json!({"matchLabelExpressions": each.collect::<Value>()})
    };
    let placed = found.iter().filter(|it| !it.topology.is_empty());
    let mut terms = Vec::from_iter(placed.map(term));
    terms.sort_by_key(Value::to_string);
    terms.dedup();
    json!(Some(terms).filter(|it| !it.is_empty()))
}

pub fn csi_drivers(release: &semver::Version) -> Kind {
    match release.minor {
        ..18 => Kind("storage.k8s.io/v1beta1", "csidrivers"),
        _ => Kind("storage.k8s.io/v1", "csidrivers"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on(zones: &[&str]) -> Vec<Registration> {
        let registration = |(index, zone): (usize, &&str)| Registration {
            node: format!("node-{}", index + 1),
            topology: BTreeMap::from_iter(
                (!zone.is_empty()).then(|| ("zone".into(), zone.to_string())),
            ),
            ..Default::default()
        };
        zones.iter().enumerate().map(registration).collect()
    }

    #[rstest::rstest]
    #[case::no_topology(&["", ""], None, "None")]
    #[case::one_zone(&["a", "a"], None, "None")]
    #[case::two_zones(&["a", "b"], None, "Some((1, Untestable")]
    #[case::one_node_each(&["node-1", "node-2"], None, "Some((1, Inapplicable")]
    #[case::a_single_plugin(&["node-1"], None, "Some((1, Inapplicable")]
    #[case::not_on_every_node(&["a"], None, "Some((1, Untestable")]
    #[case::said_to_move(&["node-1", "node-2"], Some(true), "None")]
    #[case::said_not_to(&["", ""], Some(false), "Some((1, Inapplicable")]
    fn volumes_change_nodes_only_where_topology_or_the_user_allows(
        #[case] zones: &[&str],
        #[case] multi_node: Option<bool>,
        #[case] expected: &str,
    ) {
        let found = format!("{:?}", reach(&on(zones), 2, multi_node));
        assert!(found.starts_with(expected), "{found}");
    }

    #[test]
    fn a_class_is_kept_to_the_zones_of_the_trials_nodes() {
        let zone = json!({"matchLabelExpressions": [{"key": "zone", "values": ["a"]}]});
        assert_eq!(allowed_topologies(&on(&["a", "a"])), json!([zone]));
        assert_eq!(allowed_topologies(&on(&["", ""])), Value::Null);
    }
}

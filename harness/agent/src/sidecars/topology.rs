//! Where a new volume must be reachable from, and where preferably.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, TopologySelectorTerm};
use k8s_openapi::api::storage::v1::{CSINode, CSINodeDriver, StorageClass};
use kube::ResourceExt;
use plugfest_fixtures::csi::{Topology, TopologyRequirement};

use super::claim::selected_node;
use super::failure::Refusal;
use crate::protocol::Strings;

/// By the node's name.
#[derive(Default)]
pub struct Nodes {
    pub labels: BTreeMap<String, Strings>,
    /// The topology keys, wherever the driver is registered.
    pub keys: BTreeMap<String, Vec<String>>,
}

pub fn registration<'a>(node: &'a CSINode, driver: &str) -> Option<&'a CSINodeDriver> {
    node.spec.drivers.iter().find(|it| it.name == driver)
}

pub fn requirement(
    claim: &PersistentVolumeClaim,
    class: &StorageClass,
    nodes: &Nodes,
) -> Result<TopologyRequirement, Refusal> {
    let selected = selected_node(claim).map(|node| nodes.place_of(node).map(|it| (node, it)));
    let selected = selected.transpose()?;
    let places: BTreeSet<_> = match class.allowed_topologies.as_deref() {
        Some(terms @ [_, ..]) => terms.iter().flat_map(expand).collect(),
        _ => nodes.places_like(selected_node(claim)),
    };
    let requisite = Vec::from_iter(places);
    let first = match selected {
        Some((node, own)) => (requisite.iter())
            .position(|place| place.iter().all(|(key, value)| own.get(key) == Some(value)))
            .ok_or_else(|| Refusal::NodeNotAllowed(node.to_owned()))?,
        None => (fnv(&claim.name_any()) as usize)
            .checked_rem(requisite.len())
            .ok_or_else(|| Refusal::NoTopology("any node".to_owned()))?,
    };
    let requisite = Vec::from_iter(requisite.into_iter().map(|segments| Topology { segments }));
    let mut preferred = requisite.clone();
    preferred.rotate_left(first);
    Ok(TopologyRequirement {
        requisite,
        preferred,
    })
}

impl Nodes {
    fn place_of(&self, node: &str) -> Result<Strings, Refusal> {
        let keys = (self.keys.get(node)).ok_or_else(|| Refusal::Unregistered(node.to_owned()))?;
        let place = self.labels.get(node).and_then(|labels| place(keys, labels));
        place.ok_or_else(|| Refusal::NoTopology(format!("node {node}")))
    }

    /// Every node's place, under the keys of the selected node or else of any.
    fn places_like(&self, selected: Option<&str>) -> BTreeSet<Strings> {
        let keys = match selected {
            Some(node) => self.keys.get(node),
            None => self.keys.values().find(|keys| !keys.is_empty()),
        };
        let all = self.labels.values();
        all.filter_map(|labels| place(keys?, labels)).collect()
    }
}

fn place(keys: &[String], labels: &Strings) -> Option<Strings> {
    let segment = |key: &String| Some((key.clone(), labels.get(key)?.clone()));
    let place: Strings = keys.iter().map(segment).collect::<Option<_>>()?;
    (!place.is_empty()).then_some(place)
}

/// Every combination of the term's values.
fn expand(term: &TopologySelectorTerm) -> Vec<Strings> {
    let mut places = vec![Strings::new()];
    for expression in term.match_label_expressions.iter().flatten() {
        for place in std::mem::take(&mut places) {
            for value in &expression.values {
                let mut place = place.clone();
                place.insert(expression.key.clone(), value.clone());
                places.push(place);
            }
        }
    }
    places.retain(|place| !place.is_empty());
    places
}

/// FNV-1, because a retry after a restart must prefer the same place.
fn fnv(text: &str) -> u32 {
    let step = |hash: u32, byte| hash.wrapping_mul(0x0100_0193) ^ u32::from(byte);
    text.bytes().fold(0x811c_9dc5, step)
}

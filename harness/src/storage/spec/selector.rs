//! Label selectors, and the pods of a driver's manifests that they choose.

use serde_json::{Map, Value};

use crate::document::{Fields, Read, suggestion};

const WORKLOADS: [&str; 5] = [
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "ReplicaSet",
    "Pod",
];
/// Kubernetes adds these to a workload's pods, so no manifest has them.
pub const GENERATED_LABELS: [&str; 5] = [
    "pod-template-hash",
    "pod-template-generation",
    "controller-revision-hash",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
];

/// The API server is the judge of a selector's form.
pub fn selects(selector: &str, labels: &Map<String, Value>) -> bool {
    let mut is_in_a_set = false;
    let mut terms = selector.split(|it| {
        is_in_a_set = it == '(' || (is_in_a_set && it != ')');
        it == ',' && !is_in_a_set
    });
    terms.all(|term| {
        let words = term.split([' ', '=', '!', '(', ')', ',']);
        let words = Vec::from_iter(words.filter(|it| !it.is_empty()));
        let (is_negated, values) = match words[..] {
            [_, operator, ..] if term.contains('(') => (operator == "notin", &words[2..]),
            _ => (term.contains('!'), words.get(1..).unwrap_or_default()),
        };
        let label = words.first().and_then(|key| labels.get(*key)?.as_str());
        is_negated != label.is_some_and(|it| values.is_empty() || values.contains(&it))
    })
}

/// Refuses a selector or a container that no pod of the manifests has, where that is sure.
pub(super) fn check(manifests: &[Value], fields: &Fields, labels: &str) -> Read<()> {
    let (selector, container) = (fields.get("selector"), fields.need("container")?);
    let pods = Vec::from_iter(manifests.iter().filter_map(pod_of));
    let labels_of = |pod: &Value| {
        pod["metadata"]["labels"]
            .as_object()
            .cloned()
            .unwrap_or_default()
    };
    // An operator makes pods that are in no manifest.
    let is_open = manifests
        .iter()
        .any(|it| it["kind"] == "CustomResourceDefinition" && has_an_instance(it, manifests));
    if pods.is_empty() || is_open || GENERATED_LABELS.iter().any(|it| labels.contains(it)) {
        return Ok(());
    }
    let chosen = Vec::from_iter(pods.iter().filter(|it| selects(labels, &labels_of(it))));
    if chosen.is_empty() {
        let pair =
            |(key, it): (String, Value)| format!("{key}={}", it.as_str().unwrap_or_default());
        let known = Vec::from_iter(pods.iter().flat_map(|it| labels_of(it)).map(pair));
        let mistake = selector
            .unwrap_or(container)
            .mistake("no pod in `manifests` has these labels");
        return Err(mistake.help(suggestion("label", labels, &known)));
    }
    let containers = chosen
        .iter()
        .flat_map(|it| it["spec"]["containers"].as_array())
        .flatten();
    let (names, name) = (
        Vec::from_iter(containers.filter_map(|it| it["name"].as_str())),
        container.text()?,
    );
    match names.contains(&&*name) {
        true => Ok(()),
        false => Err(container
            .mistake("the pods with these labels have no such container")
            .help(suggestion("container", &name, &names))),
    }
}

fn pod_of(manifest: &Value) -> Option<&Value> {
    let is_one = WORKLOADS.contains(&manifest["kind"].as_str()?);
    is_one.then(|| manifest.pointer("/spec/template").unwrap_or(manifest))
}

fn has_an_instance(definition: &Value, manifests: &[Value]) -> bool {
    manifests
        .iter()
        .any(|it| it["kind"] == definition["spec"]["names"]["kind"])
}

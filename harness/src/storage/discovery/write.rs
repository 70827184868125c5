//! The text of a driver file. Values are written as JSON, which is YAML too.

use serde_json::{Map, Value, json};

use crate::storage::spec::{Class, Plugin, Pods, Spec};

fn given<const N: usize>(fields: [(&str, Value); N]) -> Map<String, Value> {
    let fields = fields
        .into_iter()
        .filter(|(_, it)| !it.is_null() && *it != json!([]) && *it != json!({}));
    fields.map(|(key, it)| (key.to_owned(), it)).collect()
}

/// On one line, with our own keys unquoted.
fn flow(fields: &Map<String, Value>) -> String {
    let each = Vec::from_iter(fields.iter().map(|(key, it)| format!("{key}: {it}")));
    format!("{{{}}}", each.join(", "))
}

fn plugin(it: &Plugin) -> String {
    let (selector, container, socket) = (json!(it.selector), json!(it.container), json!(it.socket));
    format!("{{selector: {selector}, container: {container}, socket: {socket}}}")
}

fn class(it: &Class) -> String {
    let (parameters, options) = (
        it.fields["parameters"].clone(),
        it.fields["mountOptions"].clone(),
    );
    flow(&given([
        ("from", json!(it.from)),
        ("parameters", parameters),
        ("mountOptions", options),
    ]))
}

pub fn driver_file(spec: &Spec, pods: &Pods) -> String {
    let (said, seconds) = (&spec.capabilities, spec.timeouts.calls.as_secs());
    let mut lines = vec![
        "version: 1".to_owned(),
        format!("name: {}", json!(spec.name)),
        "pods:".to_owned(),
        format!("  namespace: {}", json!(pods.namespace)),
        format!("  node: {}", plugin(&pods.node)),
        format!("  controller: {}", plugin(&pods.controller)),
    ];
    for (role, it) in &pods.sidecars {
        let selector = Some(&it.selector).filter(|it| **it != pods.controller.selector);
        let fields = given([
            ("selector", json!(selector)),
            ("container", json!(it.container)),
        ]);
        lines.push(format!("  {role}: {}", flow(&fields)));
    }
    lines.push("storageClasses:".to_owned());
    lines.extend(spec.classes.iter().map(|it| format!("  - {}", class(it))));
    let capabilities = given([
        ("block", json!(said.block)),
        ("rwx", said.rwx.iter().map(ToString::to_string).collect()),
        ("multiNode", json!(said.multi_node)),
        ("expansion", json!(said.expansion)),
    ]);
    if said.rwx.is_empty() {
        lines.push("# If its volumes can be ReadWriteMany, add `rwx: true` here.".to_owned());
    }
    lines.push(format!("capabilities: {}", flow(&capabilities)));
    let others = given([
        ("extraCreateMetadata", json!(spec.extra_create_metadata)),
        ("minimumSize", json!(spec.minimum_size)),
        ("accessMode", json!(spec.access_mode)),
        // Only their sum counts.
        (
            "timeouts",
            json!((seconds > 0).then(|| json!({"create": format!("{seconds}s")}))),
        ),
    ]);
    lines.extend(others.iter().map(|(key, it)| format!("{key}: {it}")));
    lines.join("\n")
}

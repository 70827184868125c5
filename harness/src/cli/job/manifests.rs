//! The objects of a Job.

use std::collections::BTreeMap;
use std::path::Path;

use plugfest_contract::layout::QEMU;
use plugfest_fixtures::files::SIDECAR_ROLE;
use serde_json::{Map, Value, json};

use super::pods::{OUT, RESULTS_POD, SHARDS};
use crate::error::{Doing, Result};
use crate::objects::parse_manifests;

const NAME: &str = "plugfest-job";
const RBAC: &str = "rbac.authorization.k8s.io";
/// Deep enough for a path that starts with a few `..`.
const WORK: &str = "/work/in/a/job";
/// A run that is stopped deletes its volumes first.
const GRACE_SECONDS: u32 = 600;

pub struct Job {
    /// The user's own, which deleting the manifests must not take along.
    pub namespace: Option<String>,
    pub image: String,
    pub pull_secret: Option<String>,
    pub shards: u16,
    pub is_disruptive: bool,
    pub has_kubevirt: bool,
    /// For `plugfest run`.
    pub args: Vec<String>,
    /// The `PLUGFEST_*` variables that stood for options.
    pub env: BTreeMap<String, String>,
    /// The text of each file that they name, by its path.
    pub files: BTreeMap<String, String>,
}

impl Job {
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or(NAME)
    }
}

pub fn all(job: &Job) -> Result<Vec<Value>> {
    let (namespace, role) = (job.namespace(), format!("plugfest-in-{}", job.namespace()));
    let object = |version: &str, kind: &str, name: &str, mut body: Value| {
        (body["apiVersion"], body["kind"]) = (json!(version), json!(kind));
        body["metadata"] = match kind {
            "Namespace" | "ClusterRole" | "ClusterRoleBinding" => json!({"name": name}),
            _ => json!({"name": name, "namespace": namespace}),
        };
        body
    };
    let files = Map::from_iter(
        job.files
            .values()
            .enumerate()
            .map(|(key, it)| (key.to_string(), json!(it))),
    );
    let binding = json!({
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": NAME}],
    });
    let mut results = pod(job, ["internal", "pause"].map(str::to_owned).into());
    results["automountServiceAccountToken"] = json!(false);
    results["containers"][0]["env"] = json!([{"name": SHARDS, "value": job.shards.to_string()}]);
    let rbac = format!("{RBAC}/v1");
    let own = job
        .namespace
        .is_none()
        .then(|| object("v1", "Namespace", NAME, json!({})));
    let objects = [
        object("v1", "ServiceAccount", NAME, json!({})),
        object(&rbac, "ClusterRole", &role, json!({"rules": rules(job)?})),
        object(&rbac, "ClusterRoleBinding", &role, binding),
        object("v1", "ConfigMap", NAME, json!({"data": files})),
        object("v1", "Pod", RESULTS_POD, json!({"spec": results})),
        object("batch/v1", "Job", NAME, json!({"spec": spec(job)})),
    ];
    Ok(own.into_iter().chain(objects).collect())
}

/// It holds each right of the roles that a run makes, so it needs neither `escalate` nor `bind`.
fn rules(job: &Job) -> Result<Vec<Value>> {
    let own = parse_manifests(include_str!("role.yaml"))?;
    let parts = [
        ("rules", true),
        ("disruptive", job.is_disruptive),
        ("kubevirt", job.has_kubevirt),
    ];
    let own = parts
        .iter()
        .filter(|it| it.1)
        .map(|it| own[0][it.0].clone());
    let made = [
        parse_manifests(plugfest_reference::ROLES)?,
        parse_manifests(SIDECAR_ROLE)?,
    ]
    .concat();
    let lists = Value::from_iter(own.chain(made.iter().map(|it| it["rules"].clone())));
    let lists: Vec<Vec<Value>> = serde_json::from_value(lists).doing("read the roles")?;
    let mut rules = Vec::new();
    for rule in lists.concat() {
        if !rules.iter().any(|it| covers(it, &rule)) {
            rules.push(rule);
        }
    }
    Ok(rules)
}

fn covers(wider: &Value, rule: &Value) -> bool {
    let has_all = |key: &&str| {
        let [wider, rule] = [wider, rule].map(|it| it[key].as_array().cloned().unwrap_or_default());
        wider == ["*"] || rule.iter().all(|it| wider.contains(it))
    };
    wider["resourceNames"].is_null() && ["apiGroups", "resources", "verbs"].iter().all(has_all)
}

fn spec(job: &Job) -> Value {
    // Kubernetes would expand `$(NAME)`.
    let literal = |text: &String| text.replace('$', "$$");
    let own = [
        "job-shard".to_owned(),
        format!("--shards={}", job.shards),
        "--".to_owned(),
        format!("--image={}", job.image),
    ];
    let mut pod = pod(job, own.iter().chain(&job.args).map(literal).collect());
    pod["serviceAccountName"] = json!(NAME);
    pod["restartPolicy"] = json!("Never");
    pod["terminationGracePeriodSeconds"] = json!(GRACE_SECONDS);
    pod["volumes"] = json!([pod["volumes"][0], {"name": "files", "configMap": {"name": NAME}}]);
    let container = &mut pod["containers"][0];
    let file = |(key, path): (usize, &String)| json!({"name": "files", "subPath": key.to_string(), "mountPath": Path::new(WORK).join(path)});
    let files = job.files.keys().enumerate().map(file);
    container["volumeMounts"] = [container["volumeMounts"][0].clone()]
        .into_iter()
        .chain(files)
        .collect();
    container["workingDir"] = json!(WORK);
    container["env"] = job
        .env
        .iter()
        .map(|(name, it)| json!({"name": name, "value": literal(it)}))
        .collect();
    json!({
        "completionMode": "Indexed",
        "completions": job.shards,
        // A gate, a crash of kubelet and KubeVirt's limit on migrations are all the whole cluster's.
        "parallelism": if job.is_disruptive || job.has_kubevirt { 1 } else { job.shards },
        // A second try would hide a flake.
        "backoffLimit": 0,
        "template": {"spec": pod},
    })
}

/// Pod Security's `restricted` level admits it.
fn pod(job: &Job, args: Vec<String>) -> Value {
    json!({
        "securityContext": {"runAsNonRoot": true, "runAsUser": QEMU, "seccompProfile": {"type": "RuntimeDefault"}},
        "imagePullSecrets": Vec::from_iter(job.pull_secret.iter().map(|it| json!({"name": it}))),
        "containers": [{
            "name": NAME,
            "image": job.image,
            "imagePullPolicy": "IfNotPresent",
            "args": args,
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": [{"name": "out", "mountPath": OUT}],
        }],
        "volumes": [{"name": "out", "emptyDir": {}}],
    })
}

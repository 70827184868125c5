//! Installs a vendor's manifests and images, and removes the manifests again.

use std::collections::BTreeSet;
use std::time::Duration;

use kube::core::GroupVersion;
use kube::discovery::{Scope, pinned_kind};
use plugfest_agent::redaction::Redactor;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::spec::{Deployment, Header, Image, Values, selects};
use crate::cluster::Docker;
use crate::error::{Doing, Error, Result};
use crate::objects::{NAMESPACES, Object, Objects, RUN_LABEL, status_of};
use crate::probed_cluster::ProbedCluster;
use crate::progress::activity;
use crate::system::{blocking, until};

/// For a kind whose definition has only just been made.
const DISCOVERY_TIME: Duration = Duration::from_secs(10);
const REMOVAL_TIME: Duration = Duration::from_secs(120);

/// What we made, oldest first.
#[derive(Default)]
pub struct Installation(Vec<(Objects, String)>);

pub async fn load_images(probed: &ProbedCluster, images: &[Image]) -> Result {
    for image in images {
        let _activity = activity("loading the driver's images");
        match image {
            Image::Archive(path) => probed.cluster.load_image(path, &probed.probes).await?,
            Image::InDocker(name) => {
                let name = name.clone();
                let archive =
                    blocking(move || Docker::find_for("the driver's image")?.save(&name)).await?;
                probed.cluster.load_image(&archive, &probed.probes).await?;
            }
        }
    }
    Ok(())
}

impl Installation {
    /// Each object is owned by the run's `namespace`, so that it goes with that after a killed run.
    pub async fn add(
        &mut self,
        probed: &ProbedCluster,
        namespace: &str,
        given: &Deployment,
        values: &Values,
    ) -> Result {
        let run = &probed.run;
        let owner: Object = NAMESPACES.all(&run.client).need(namespace).await?;
        let owner = json!([{"apiVersion": "v1", "kind": "Namespace", "name": namespace, "uid": owner.metadata.uid}]);
        let default_namespace = given.pods.as_ref().map_or("default", |it| &it.namespace);
        let default_namespace = values.fill(default_namespace);
        let mut manifests = Vec::from_iter(given.manifests.iter().map(|it| values.fill_all(it)));
        let secrets = manifests.iter().filter(|it| it["kind"] == "Secret");
        secrets.for_each(|it| probed.secrets.learn_object(it));
        let undeclared = undeclared_namespaces(&manifests, &default_namespace).into_iter();
        // The run's own must outlast the driver.
        manifests.extend(undeclared.filter(|it| it["metadata"]["name"] != namespace));
        manifests.sort_by_key(|it| order_of(it["kind"].as_str()));
        for mut manifest in manifests {
            let header = Header::deserialize(&manifest).doing("read a manifest")?;
            let objects = objects_like(&run.client, &header, &default_namespace).await?;
            let (kind, name) = (header.kind, header.metadata.name);
            manifest["metadata"]["ownerReferences"] = owner.clone();
            prefer_node(&mut manifest, &probed.cluster.facts().nodes[0]);
            if !given.images.is_empty() {
                prefer_loaded_images(&mut manifest);
            }
            if let Some(pods) = &given.pods {
                keep_to_one_replica(&mut manifest, &pods.controller.selector);
            }
            if let Some(labels) = labels_of_pods(&mut manifest) {
                labels.insert(RUN_LABEL.to_owned(), json!(run.id));
            }
            let manifest = run.label(manifest);
            let made = (objects.ensure(&manifest).await)
                .map_err(|error| without_values(&manifest, &error))
                .doing(format!("install {kind} {name}"))?;
            let there: Object = match made {
                Some(made) => objects.parse(&made)?,
                None => objects.need(&name).await?,
            };
            if there.metadata.label(RUN_LABEL) == Some(&run.id) {
                self.0.push((objects, name));
            } else if kind != "Namespace" {
                return Err(Error::unmet(
                    format!(
                        "the cluster has a {kind} {name} already, which plugfest will not replace"
                    ),
                    "to test the driver that is installed, leave `manifests` out of the driver file",
                ));
            }
        }
        Ok(())
    }

    /// The workloads go first, since their pods may need the rest in order to stop.
    pub async fn remove(&self) -> Result {
        for (objects, name) in self.0.iter().rev() {
            let _activity = activity(format!("removing the driver's {name}"));
            objects.delete_with_dependents(name).await?;
            let is_gone = || async {
                let left =
                    |_| Err("it is still there").doing(format!("remove the driver's {name}"));
                objects.get(name).await?.map_or(Ok(()), left)
            };
            until(REMOVAL_TIME, is_gone).await?;
        }
        Ok(())
    }
}

/// The API server quotes what it refuses, and a manifest may have a password written in it.
fn without_values(manifest: &Value, error: &Error) -> String {
    const PRIVATE: [&str; 6] = [
        "data",
        "stringData",
        "value",
        "command",
        "args",
        "parameters",
    ];
    if manifest["kind"] == "Secret" && status_of(error) == Some(400) {
        // Older releases quote any stretch of the request.
        return "the API server cannot read it: give base64 under `data`, and text in quotes under `stringData`".to_owned();
    }
    let (values, mut open) = (Redactor::default(), vec![(manifest, false)]);
    while let Some((value, is_private)) = open.pop() {
        match value {
            Value::Array(items) => open.extend(items.iter().map(|it| (it, is_private))),
            Value::Object(fields) => open.extend(
                (fields.iter()).map(|(key, it)| (it, is_private || PRIVATE.contains(&&**key))),
            ),
            Value::String(text) if is_private => values.learn(text),
            Value::Number(number) if is_private => values.learn(number.to_string()),
            _ => {}
        }
    }
    values.blank(&error.explain())
}

/// A chart leaves its namespace to `helm install --create-namespace`. One that exists is not changed.
fn undeclared_namespaces(manifests: &[Value], default: &str) -> Vec<Value> {
    let named = manifests
        .iter()
        .map(|it| it["metadata"]["namespace"].as_str());
    let mut names =
        BTreeSet::from_iter(named.map(|it| it.filter(|it| !it.is_empty()).unwrap_or(default)));
    let declared = || manifests.iter().filter(|it| it["kind"] == "Namespace");
    names.retain(|name| !declared().any(|it| it["metadata"]["name"] == *name));
    let labels = json!({"pod-security.kubernetes.io/enforce": "privileged"});
    let manifest = |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}});
    names.into_iter().map(manifest).collect()
}

fn order_of(kind: Option<&str>) -> u8 {
    match kind {
        Some("Namespace" | "CustomResourceDefinition") => 0,
        Some("Deployment" | "StatefulSet" | "DaemonSet" | "Pod") => 2,
        _ => 1,
    }
}

async fn objects_like(
    client: &kube::Client,
    header: &Header,
    default_namespace: &str,
) -> Result<Objects> {
    let (version, kind) = (&header.api_version, &header.kind);
    let doing = format!("install {kind} {}", header.metadata.name);
    let group = version.parse::<GroupVersion>().doing(&doing)?;
    let kind = group.with_kind(kind);
    let unknown = |_| {
        Error::unmet(
            format!("cannot {doing}: the cluster has no such kind in {version}"),
            "leave out of `manifests` what hotplug does not need, such as snapshot classes",
        )
    };
    let find = || async { pinned_kind(client, &kind).await.map_err(unknown) };
    let (resource, capabilities) = until(DISCOVERY_TIME, find).await?;
    let own = header.metadata.namespace.as_deref();
    let namespace = own.filter(|it| !it.is_empty()).unwrap_or(default_namespace);
    let namespace = (capabilities.scope == Scope::Namespaced).then_some(namespace);
    Ok(Objects::new(client, version, &resource.plural, namespace))
}

/// The first node has a probe for the gate, and is where trials run that need only one.
fn prefer_node(manifest: &mut Value, node: &str) {
    let is_placed_freely = manifest["kind"] == "Deployment" || manifest["kind"] == "StatefulSet";
    let is_open =
        |it: &Value| it.is_object() && (it["affinity"].is_null() || it["affinity"].is_object());
    let pod = manifest.pointer_mut("/spec/template/spec");
    if let Some(pod) = pod.filter(|it| is_placed_freely && is_open(it))
        && pod["affinity"]["nodeAffinity"].is_null()
    {
        let is_it =
            json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        pod["affinity"]["nodeAffinity"] = json!({
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": is_it}],
        });
    }
}

/// `Always`, which is also the default for the tag `latest`, would pull over an image that was loaded.
fn prefer_loaded_images(manifest: &mut Value) {
    for pod in ["/spec", "/spec/template/spec"] {
        for list in ["initContainers", "containers"] {
            let containers = manifest.pointer_mut(&format!("{pod}/{list}"));
            let containers = containers
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten();
            for it in containers.filter(|it| it.is_object() && it["imagePullPolicy"] != "Never") {
                it["imagePullPolicy"] = json!("IfNotPresent");
            }
        }
    }
}

fn labels_of_pods(manifest: &mut Value) -> Option<&mut Map<String, Value>> {
    (manifest.pointer_mut("/spec/template/metadata/labels")?).as_object_mut()
}

/// A second controller that got its node late would have no gate, and could take the lease.
fn keep_to_one_replica(manifest: &mut Value, selector: &str) {
    if labels_of_pods(manifest).is_some_and(|labels| selects(selector, labels))
        && let Some(replicas) = manifest.pointer_mut("/spec/replicas")
    {
        *replicas = json!(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_the_field_and_no_value() {
        let env = json!([{"name": "TOKEN", "value": "say \"hunter\" 2", "valueFrom": {}}]);
        let pod = json!({"kind": "Pod", "spec": {"containers": [{"env": env}]}});
        let refusal = Error::Reported(r#"env[0].value: Invalid value: "say \"hunter\" 2""#.into());
        let told = without_values(&pod, &refusal);
        assert_eq!(told, r#"env[0].value: Invalid value: "[secret]""#);
    }

    #[test]
    fn each_namespace_that_the_manifests_use_and_do_not_declare_is_made() {
        let within = |it: &str| json!({"kind": "Pod", "metadata": {"namespace": it}});
        let declared = json!({"kind": "Namespace", "metadata": {"name": "own"}});
        let manifests = [within("chart"), within("chart"), within("own"), declared];
        let made = undeclared_namespaces(&manifests, "pods");
        let names = Vec::from_iter(made.iter().map(|it| &it["metadata"]["name"]));
        assert_eq!(names, ["chart", "pods"]);
    }

    #[rstest::rstest]
    #[case(json!("Always"), "IfNotPresent")]
    #[case(json!(null), "IfNotPresent")]
    #[case(json!("Never"), "Never")]
    fn a_loaded_image_is_not_pulled(#[case] given: Value, #[case] policy: &str) {
        let pod = |policy| json!({"spec": {"initContainers": [{"imagePullPolicy": policy}]}});
        let mut manifest = json!({"spec": {"template": pod(given)}});
        prefer_loaded_images(&mut manifest);
        assert_eq!(manifest["spec"]["template"], pod(json!(policy)));
    }

    #[rstest::rstest]
    #[case("app=controller", 1)]
    #[case("app == controller, tier", 1)]
    #[case("app in (node,controller),role!=node,!legacy", 1)]
    #[case("app notin (controller)", 3)]
    #[case("app=server", 3)]
    #[case("app=controller,role=other", 3)]
    fn only_the_controller_loses_its_replicas(#[case] selector: &str, #[case] replicas: u8) {
        let pods = json!({"metadata": {"labels": {"app": "controller", "tier": "csi"}}});
        let mut manifest = json!({"spec": {"replicas": 3, "template": pods}});
        keep_to_one_replica(&mut manifest, selector);
        assert_eq!(manifest["spec"]["replicas"], replicas);
    }
}

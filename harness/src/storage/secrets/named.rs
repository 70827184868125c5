//! The Secrets that a driver gets from the cluster, because its class or its pods name them.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use base64::Engine;
use futures::future::join_all;
use serde_json::Value;

use super::Secrets;
use crate::console::warn;
use crate::error::{Doing, Result};
use crate::objects::{SECRETS, name_of, text};
use crate::system::lock;

const READ_TIME: Duration = Duration::from_secs(10);
const ANYTHING: char = '*';

/// Either part may have a `*` for what a template leaves open.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub namespace: String,
    pub name: String,
}

impl Reference {
    /// By `csi.storage.k8s.io/…secret-name`, and by the older keys, which end in `SecretName`.
    /// `namespace` is that of the claims.
    pub fn in_class(class: &Value, namespace: &str) -> BTreeSet<Self> {
        let parameters = class["parameters"].as_object().into_iter().flatten();
        let parameters: Vec<_> = parameters
            .filter_map(|(key, it)| Some((key.to_lowercase().replace('-', ""), it.as_str()?)))
            .filter(|(_, value)| !value.is_empty())
            .collect();
        let mut found = BTreeSet::new();
        for (key, name) in parameters.iter().filter(|it| it.0.ends_with("secretname")) {
            let given = parameters.iter().find(|it| it.0 == format!("{key}space"));
            // Provisioners differ in where they look when the class does not say.
            for place in given.map_or(vec!["default", namespace], |it| vec![it.1]) {
                found.insert(Self {
                    namespace: pattern(place, namespace),
                    name: pattern(name, namespace),
                });
            }
        }
        found
    }

    /// As variables or as volumes.
    pub fn in_pod(pod: &Value) -> BTreeSet<Self> {
        let (mut found, mut open) = (BTreeSet::new(), vec![&pod["spec"]]);
        while let Some(value) = open.pop() {
            let places = [
                "/secretKeyRef/name",
                "/secretRef/name",
                "/secret/name",
                "/secret/secretName",
            ];
            let names = places.map(|it| text(value, it)).into_iter();
            found.extend(names.filter(|it| !it.is_empty()).map(|name| Self {
                namespace: text(pod, "/metadata/namespace").to_owned(),
                name: name.to_owned(),
            }));
            open.extend(value.as_array().into_iter().flatten());
            open.extend(value.as_object().into_iter().flat_map(|it| it.values()));
        }
        found
    }

    /// One that is not there cannot reach the driver either.
    async fn read(&self, client: &kube::Client) -> Result<Vec<Value>> {
        let is_open = |it: &str| it.contains(ANYTHING);
        let secrets = match is_open(&self.namespace) {
            true => SECRETS.all(client),
            false => SECRETS.within(client, &self.namespace),
        };
        if !is_open(&self.namespace) && !is_open(&self.name) {
            return Ok(Vec::from_iter(secrets.get(&self.name).await?));
        }
        let mut all = secrets.list("").await?.0;
        all.retain(|it| {
            fits(&self.name, name_of(it)) && fits(&self.namespace, text(it, "/metadata/namespace"))
        });
        Ok(all)
    }
}

fn pattern(template: &str, namespace: &str) -> String {
    let known = (template.replace("${pvc.namespace}", namespace)).replace("${pv.name}", "pvc-${}");
    match (known.split_once("${"), known.rsplit_once('}')) {
        (Some((start, _)), Some((_, end))) => format!("{start}{ANYTHING}{end}"),
        _ => known,
    }
}

fn fits(pattern: &str, name: &str) -> bool {
    (pattern.split_once(ANYTHING)).map_or(pattern == name, |(start, end)| {
        name.starts_with(start) && name.ends_with(end)
    })
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the Secret {}/{}", self.namespace, self.name)
    }
}

impl Secrets {
    /// From a Secret of the cluster's, or from the manifest of one.
    pub fn learn_object(&self, secret: &Value) {
        let values = |part: &str| {
            secret[part]
                .as_object()
                .into_iter()
                .flat_map(|it| it.values())
        };
        for value in values("data").filter_map(Value::as_str) {
            let decoded = base64::engine::general_purpose::STANDARD.decode(value.replace('\n', ""));
            self.learn(decoded.unwrap_or_else(|_| value.into()));
        }
        (values("stringData").filter_map(Value::as_str)).for_each(|it| self.learn(it));
    }

    /// For one whose values are known without asking.
    pub fn count_as_read(&self, reference: Reference) {
        lock(&self.known).is_read.insert(reference, true);
    }

    /// Call it again for what may have been made or changed since.
    pub async fn learn_named(&self, client: &kube::Client, references: BTreeSet<Reference>) {
        let learn = async |reference: Reference| {
            let found = tokio::time::timeout(READ_TIME, reference.read(client)).await;
            match found.doing("get an answer in time").flatten() {
                Ok(found) => {
                    found.iter().for_each(|it| self.learn_object(it));
                    self.count_as_read(reference);
                }
                // A step may have killed the API server since it was read.
                Err(_) if lock(&self.known).is_read.contains_key(&reference) => {}
                Err(error) => {
                    warn(format_args!(
                        "logs and the driver's messages are left out of the results, since {reference} cannot be read, and so cannot be blanked: {}\n  remedy: let this user get and list Secrets there",
                        error.explain()
                    ));
                    lock(&self.known).is_read.insert(reference, false);
                }
            }
        };
        join_all(references.into_iter().map(learn)).await;
    }
}

//! The Secrets that a driver gets from the cluster, because its class or its pods name them.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;

use crate::error::Result;
use crate::objects::{Object, SECRETS};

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

    /// As variables or as volumes, anywhere in the spec of a pod of that namespace.
    pub fn in_pod(spec: &Value, namespace: &str) -> BTreeSet<Self> {
        let places = [
            "/secretKeyRef/name",
            "/secretRef/name",
            "/secret/name",
            "/secret/secretName",
        ];
        let (mut found, mut open) = (BTreeSet::new(), vec![spec]);
        while let Some(value) = open.pop() {
            let names = places.iter().filter_map(|it| value.pointer(it)?.as_str());
            found.extend(names.filter(|it| !it.is_empty()).map(|name| Self {
                namespace: namespace.to_owned(),
                name: name.to_owned(),
            }));
            open.extend(value.as_array().into_iter().flatten());
            open.extend(value.as_object().into_iter().flat_map(|it| it.values()));
        }
        found
    }

    /// One that is not there cannot reach the driver either.
    pub(super) async fn read(&self, client: &kube::Client) -> Result<Vec<Value>> {
        let is_open = |it: &str| it.contains(ANYTHING);
        let secrets = match is_open(&self.namespace) {
            true => SECRETS.all(client),
            false => SECRETS.within(client, &self.namespace),
        };
        if !is_open(&self.namespace) && !is_open(&self.name) {
            return Ok(Vec::from_iter(secrets.get(&self.name).await?));
        }
        let mut found = Vec::new();
        for secret in secrets.list("").await?.0 {
            let Object { metadata } = secrets.parse(&secret)?;
            let is_there = (metadata.namespace).is_some_and(|it| fits(&self.namespace, &it));
            found.extend((is_there && fits(&self.name, &metadata.name)).then_some(secret));
        }
        Ok(found)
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

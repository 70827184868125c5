//! A run's storage classes: for each that the user gave, one for each binding.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::ByteString;
use plugfest_agent::sidecars::parameters::{Names, Parameters, SecretUse};
use plugfest_fixtures::files::{self, fill};
use serde_json::{Value, json};

use super::spec::{self, Values};
use crate::document::suggestion;
use crate::error::{Error, Result};
use crate::objects::{CLASSES, Run, SECRETS, api_types, parse_manifests};
use crate::probed_cluster::ProbedCluster;
use crate::report;
use crate::scenario::{Binding, Mode, Volume};

/// What our classes take from a template. Its name, binding and reclaim policy are not among them.
const COPIED: [&str; 3] = ["parameters", "mountOptions", "allowedTopologies"];

/// The fields of a StorageClass, and the modes that it is for.
pub struct ClassTemplate {
    pub modes: Vec<Mode>,
    pub fields: Value,
}

pub struct Classes(Vec<(Vec<Mode>, Vec<Value>)>);

/// At least one. A class of the cluster's is only ever read.
pub async fn templates(
    client: &kube::Client,
    given: &[spec::Class],
    values: &Values,
) -> Result<Vec<ClassTemplate>> {
    let (plain, mut templates) = ([spec::Class::default()], Vec::new());
    for class in if given.is_empty() { &plain } else { given } {
        let mut fields = match &class.from {
            Some(name) => find(client, name).await?,
            None => json!({"provisioner": class.fields["provisioner"]}),
        };
        let own = values.public().fill_all(&class.fields);
        for (key, value) in own["parameters"].as_object().into_iter().flatten() {
            fields["parameters"][key] = value.clone();
        }
        for field in COPIED[1..].iter().filter(|it| !own[it].is_null()) {
            fields[field] = own[field].clone();
        }
        let modes = class.modes.clone();
        templates.push(ClassTemplate { modes, fields });
    }
    Ok(templates)
}

async fn find(client: &kube::Client, name: &str) -> Result<Value> {
    let classes = CLASSES.all(client);
    let names = classes.names("").await?;
    let found = match names.iter().any(|it| it == name) {
        true => classes.get(name).await?,
        false => None,
    };
    let problem = format!("there is no storage class `{name}`");
    found.ok_or_else(|| Error::unmet(problem, suggestion("storage class", name, &names)))
}

pub fn parameters_of(class: &Value) -> Parameters {
    Parameters(serde_json::from_value(class["parameters"].clone()).unwrap_or_default())
}

/// The namespace and the name of the Secret that a class names for such calls. `open` stands for the
/// name of the claim and of the PV.
pub fn secret_of(
    class: &Value,
    call: SecretUse,
    namespace: &str,
    open: &str,
) -> Option<(String, String)> {
    let names = Names {
        pv: open,
        claim: open,
        namespace,
        annotations: &BTreeMap::new(),
    };
    let secret = parameters_of(class).secret(call, &names).ok()??;
    secret.namespace.zip(secret.name)
}

api_types! {
    Secret { #[serde(default)] data: BTreeMap<String, ByteString> }
}

/// The one name that all who give one agree on.
pub fn driver_name<'a>(
    templates: &'a [ClassTemplate],
    others: [Option<&'a str>; 2],
) -> Result<&'a str> {
    let of_classes = templates
        .iter()
        .filter_map(|it| it.fields["provisioner"].as_str());
    let names = of_classes.chain(others.into_iter().flatten());
    let names: BTreeSet<_> = names.filter(|it| !it.is_empty()).collect();
    match Vec::from_iter(names)[..] {
        [only] => Ok(only),
        [] => Err(Error::unmet(
            "the driver cannot be asked for its name",
            "give `name` in the driver file",
        )),
        ref names => Err(Error::unmet(
            format!("the driver goes by several names: {}", names.join(", ")),
            "make `name`, the classes' provisioner and the driver's own name agree",
        )),
    }
}

impl ClassTemplate {
    /// Sends a Secret with every call for which the class names none.
    pub fn use_secret(&mut self, namespace: &str, name: &str) {
        use SecretUse::*;
        let given = parameters_of(&self.fields);
        let calls = [
            Provisioner,
            ControllerPublish,
            NodeStage,
            NodePublish,
            ControllerExpand,
        ];
        for call in calls.into_iter().filter(|it| !given.has_a_secret(*it)) {
            self.fields["parameters"][call.key("name")] = name.into();
            self.fields["parameters"][call.key("namespace")] = namespace.into();
        }
    }
}

impl Classes {
    /// `topology` keeps volumes where the trials run, unless a template says where they may be.
    pub async fn create(
        run: &Run,
        driver: &str,
        templates: &[ClassTemplate],
        topology: &Value,
    ) -> Result<Self> {
        let mut all = Vec::new();
        for (index, template) in templates.iter().enumerate() {
            let prefix = match index {
                0 => run.name("class"),
                _ => run.name(&format!("class{}", index + 1)),
            };
            let mut classes =
                parse_manifests(&fill(files::STORAGE_CLASSES, &[("PREFIX", &prefix)]))?;
            for class in &mut classes {
                class["provisioner"] = driver.into();
                for field in COPIED {
                    class[field] = template.fields[field].clone();
                }
                if class["allowedTopologies"].is_null() {
                    class["allowedTopologies"] = topology.clone();
                }
                *class = run.label(class.take());
                CLASSES.all(&run.client).ensure(class).await?;
            }
            all.push((template.modes.clone(), classes));
        }
        Ok(Self(all))
    }

    pub fn modes(&self) -> BTreeSet<Mode> {
        self.0.iter().flat_map(|it| it.0.clone()).collect()
    }

    pub fn get(&self, mode: Mode, binding: Binding) -> &Value {
        let index = match binding {
            Binding::Wffc => 0,
            Binding::Immediate => 1,
            Binding::Unset => 2,
        };
        let of_mode = self.0.iter().find(|it| it.0.contains(&mode));
        &of_mode.unwrap_or(&self.0[0]).1[index]
    }

    /// The class for a volume. One with parameters of its own is new, and is named `own_name`.
    pub fn of(&self, volume: &Volume, own_name: &str) -> Value {
        let mut class = self.get(volume.mode, volume.binding).clone();
        for (key, value) in volume.parameters.iter() {
            class["metadata"]["name"] = json!(own_name);
            class["parameters"][key] = json!(value);
        }
        class
    }

    pub fn is_shared(&self, class: &Value) -> bool {
        let mut all = self.0.iter().flat_map(|it| &it.1);
        all.any(|it| it["metadata"]["name"] == class["metadata"]["name"])
    }
}

/// What the Secret holds that the class names for such calls, if it is there.
pub async fn secrets_for(
    probed: &ProbedCluster,
    class: &Value,
    call: SecretUse,
    namespace: &str,
) -> BTreeMap<String, String> {
    let Some((namespace, name)) = secret_of(class, call, namespace, "plugfest") else {
        return BTreeMap::new();
    };
    let secrets = SECRETS.within(&probed.run.client, &namespace);
    let secret = secrets.need::<Secret>(&name).await;
    let data = secret.into_iter().flat_map(|it| it.data);
    (data.filter_map(|(key, it)| Some((key, String::from_utf8(it.0).ok()?)))).collect()
}

/// For the statement. A parameter that is named like a credential may be one that nobody declared.
pub fn describe_class(class: &Value, blank: impl Fn(&str) -> String) -> report::Class {
    const CREDENTIALS: [&str; 6] = ["pass", "secret", "token", "key", "cred", "auth"];
    let shown = |key: &str, value: &str| {
        let is_one = CREDENTIALS.iter().any(|it| key.to_lowercase().contains(it));
        match is_one && !key.starts_with("csi.storage.k8s.io/") {
            true => "[secret]".to_owned(),
            false => blank(value),
        }
    };
    let parameters = class["parameters"].as_object().into_iter().flatten();
    let parameters =
        parameters.map(|(key, it)| (key.clone(), shown(key, it.as_str().unwrap_or_default())));
    let option = |it: &str| match it.split_once('=') {
        Some((key, value)) => format!("{}={}", blank(key), shown(key, value)),
        None => blank(it),
    };
    let options = class["mountOptions"].as_array().into_iter().flatten();
    let options = options
        .filter_map(Value::as_str)
        .flat_map(|it| it.split(','));
    report::Class {
        parameters: parameters.collect(),
        mount_options: options.map(option).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_is_shown_without_what_may_be_a_credential() {
        let class = json!({
            "parameters": {"pool": "fast", "adminPassword": "hunter2", "url": "sesame@host"},
            "mountOptions": ["noatime,password=hunter2", "vers=3"],
        });
        let shown = describe_class(&class, |it| it.replace("sesame", "[secret]"));
        let expected = json!({
            "parameters": {"pool": "fast", "adminPassword": "[secret]", "url": "[secret]@host"},
            "mountOptions": ["noatime", "password=[secret]", "vers=3"],
        });
        assert_eq!(json!(shown), expected);
    }
}

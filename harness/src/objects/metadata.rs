//! What objects of every kind have, and how JSON becomes a type.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::error::{Doing, Result};

/// Declares structs whose fields are public, and have the API's spelling in JSON.
macro_rules! api_types {
    ($($(#[$outer:meta])* $name:ident { $($(#[$inner:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$outer])*
        #[derive(Clone, serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub struct $name { $($(#[$inner])* pub $field: $type),* }
    )*};
}
pub(crate) use api_types;

api_types! {
    /// Of any kind.
    Object { metadata: Metadata }
    Metadata {
        name: String,
        namespace: Option<String>,
        uid: String,
        #[serde(rename = "resourceVersion", deserialize_with = "number")] version: u64,
        deletion_timestamp: Option<String>,
        #[serde(default)] labels: BTreeMap<String, String>,
        #[serde(default)] annotations: BTreeMap<String, String>,
        #[serde(default)] owner_references: Vec<Owner>,
    }
    Owner { uid: String }
    Condition {
        #[serde(rename = "type")] name: String,
        status: String,
        reason: Option<String>,
        message: Option<String>,
    }
    List { items: Option<Vec<Value>>, metadata: ListMetadata }
    ListMetadata { #[serde(deserialize_with = "number")] resource_version: u64 }
}

impl Metadata {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }
}

#[derive(Clone, Default, Deserialize)]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|it| it.name == name)
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(|it| it.status == "True")
    }
}

fn number<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    let text = String::deserialize(from)?;
    (text.parse()).map_err(|_| Error::custom(format!("its resourceVersion `{text}` is no number")))
}

/// `plural` is that of the object's kind, for the error.
pub fn parse<T: DeserializeOwned>(plural: &str, object: &Value) -> Result<T> {
    let name = object["metadata"]["name"].as_str().unwrap_or("?");
    serde_json::from_value(without_nulls(object)).doing(format!("read {plural}/{name}"))
}

/// Go writes some empty lists as `null`, which means the same as leaving them out.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        Value::Object(fields) => (fields.iter().filter(|(_, it)| !it.is_null()))
            .map(|(key, it)| (key.clone(), without_nulls(it)))
            .collect(),
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[rstest::rstest]
    #[case(json!({"uid": "u", "resourceVersion": "7", "labels": null}), Ok(7))]
    #[case(json!({"resourceVersion": "7"}), Err("missing field `uid`"))]
    #[case(json!({"uid": "u"}), Err("missing field `resourceVersion`"))]
    #[case(json!({"uid": "u", "resourceVersion": ""}), Err("its resourceVersion `` is no number"))]
    fn an_error_names_the_object_and_the_field_that_it_lacks(
        #[case] mut metadata: Value,
        #[case] expected: Result<u64, &str>,
    ) {
        metadata["name"] = json!("p");
        let read = parse::<Object>("pods", &json!({"metadata": metadata}));
        let read = read.map(|it| it.metadata.version);
        let expected = expected.map_err(|why| format!("cannot read pods/p: {why}"));
        assert_eq!(read.map_err(|it| it.explain()), expected);
    }
}

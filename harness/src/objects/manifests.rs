//! Objects that have not been sent to an API server yet.

use serde_json::Value;

use crate::error::{Doing, Result};

pub fn parse_manifests(yaml: &str) -> Result<Vec<Value>> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml)
        .map_err(|it| it.to_string())
        .doing("read manifests")?;
    Ok(documents.into_iter().filter(Value::is_object).collect())
}

pub fn manifest_name(manifest: &Value) -> Result<&str> {
    let name = manifest["metadata"]["name"].as_str();
    name.ok_or("missing field `name`").doing("read a manifest")
}

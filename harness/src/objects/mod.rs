//! Kubernetes objects. They are written as JSON, and read through types that have only the fields
//! that the harness uses. A field that the API always sets is required, and any other is an `Option`
//! or an empty collection.

mod api;
mod manifests;
mod metadata;
mod node;
mod pod;
mod run;
mod volumes;

use serde_json::Value;

pub use self::api::*;
pub use self::manifests::*;
pub use self::metadata::*;
pub use self::node::*;
pub use self::pod::*;
pub use self::run::*;
pub use self::volumes::*;

/// Empty where there is none.
pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

/// Empty where there is none.
pub fn items<'a>(object: &'a Value, pointer: &str) -> std::slice::Iter<'a, Value> {
    object
        .pointer(pointer)
        .and_then(Value::as_array)
        .map(|it| it.iter())
        .unwrap_or_default()
}

pub fn name_of(object: &Value) -> &str {
    text(object, "/metadata/name")
}

pub fn uid_of(object: &Value) -> &str {
    text(object, "/metadata/uid")
}

pub fn version_of(object: &Value) -> u64 {
    text(object, "/metadata/resourceVersion")
        .parse()
        .unwrap_or(0)
}

/// Its id.
pub fn running_container(pod: &Value, container: &str) -> Option<String> {
    let mut statuses = items(pod, "/status/containerStatuses");
    let status =
        statuses.find(|it| it["name"] == container && it["state"]["running"].is_object())?;
    Some(text(status, "/containerID").split_once("://")?.1.to_owned())
}

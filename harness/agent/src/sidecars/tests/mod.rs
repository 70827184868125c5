//! Objects are written as changes to a usual one, so that each case shows only what matters.

mod attaching;
mod calling;
mod expanding;
mod provisioning;
mod reclaiming;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::driver::Plugin;
use super::failure::Failure;

const DRIVER: &str = "loop.test";
const NOON: &str = "2026-01-01T12:00:00Z";

fn plugin() -> Plugin {
    Plugin {
        name: DRIVER.to_owned(),
        provisions: true,
        attaches: true,
        has_topology: true,
        ..Default::default()
    }
}

fn answer(call: &'static str, code: tonic::Code) -> Failure {
    let source = tonic::Status::new(code, "no");
    Failure::Driver { call, source }
}

/// `change` is a JSON merge patch.
fn changed<K: DeserializeOwned>(mut usual: Value, change: Value) -> K {
    merge(&mut usual, change);
    serde_json::from_value(usual).unwrap()
}

fn merge(target: &mut Value, change: Value) {
    match (target, change) {
        (Value::Object(target), Value::Object(change)) => {
            for (key, value) in change {
                match value {
                    Value::Null => drop(target.remove(&key)),
                    value => merge(target.entry(key).or_insert(Value::Null), value),
                }
            }
        }
        (target, change) => *target = change,
    }
}

//! The conditions in a status.

use serde::{Deserialize, Serialize};

use super::is_default;

/// It is `False` while an instance cannot be brought to its wanted state.
pub const SYNCHRONIZED: &str = "Synchronized";
pub const LIVE_MIGRATABLE: &str = "LiveMigratable";
/// A VirtualMachine's template has a change that its instance cannot take while it runs.
pub const RESTART_REQUIRED: &str = "RestartRequired";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions(Vec<Condition>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    #[serde(skip_serializing_if = "is_default")]
    pub reason: String,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
}

impl Conditions {
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|it| it.kind == kind)
    }

    pub fn if_false(&self, kind: &str) -> Option<&Condition> {
        self.get(kind).filter(|it| it.status == "False")
    }

    /// With no status, reason and message, it removes the condition. The others keep their places.
    pub fn set(&mut self, kind: &str, state: Option<(bool, &str, String)>) {
        let new = state.map(|(holds, reason, message)| Condition {
            kind: kind.to_owned(),
            status: if holds { "True" } else { "False" }.to_owned(),
            reason: reason.to_owned(),
            message,
        });
        match self.0.iter().position(|it| it.kind == kind) {
            Some(place) => drop(self.0.splice(place..=place, new)),
            None => self.0.extend(new),
        }
    }
}

//! The driver's secrets, and keeping them out of all that is shown or saved.

mod reference;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use futures::future::join_all;
use plugfest_agent::redaction::Redactor;
use serde_json::{Map, Value};

pub use self::reference::Reference;
use crate::console::warn;
use crate::error::Doing;
use crate::excerpt::{last_lines, left_out};
use crate::history::Event;
use crate::system::lock;

const READ_TIME: Duration = Duration::from_secs(10);

/// Its clones share what any of them learns.
#[derive(Clone, Default)]
pub struct Secrets {
    /// Those of the driver file.
    values: BTreeMap<String, String>,
    redactor: Redactor,
    /// Whether each Secret that the driver gets could be read.
    is_read: Arc<Mutex<BTreeMap<Reference, bool>>>,
}

impl Secrets {
    pub fn new(values: BTreeMap<String, String>) -> Self {
        let (redactor, is_read) = <(Redactor, _)>::default();
        values.values().for_each(|it| redactor.learn(it));
        Self {
            values,
            redactor,
            is_read,
        }
    }

    pub fn values(&self) -> &BTreeMap<String, String> {
        &self.values
    }

    pub fn learn(&self, value: &str) {
        self.redactor.learn(value);
    }

    /// From a Secret of the cluster's, or from the manifest of one.
    pub fn learn_object(&self, secret: &Value) {
        let values = |part: &str| secret[part].as_object().into_iter().flat_map(Map::values);
        for value in values("data").filter_map(Value::as_str) {
            let decoded = base64::engine::general_purpose::STANDARD.decode(value.replace('\n', ""));
            self.redactor
                .learn(decoded.unwrap_or_else(|_| value.into()));
        }
        (values("stringData").filter_map(Value::as_str)).for_each(|it| self.redactor.learn(it));
    }

    /// For one whose values are known without asking.
    pub fn count_as_read(&self, reference: Reference) {
        lock(&self.is_read).insert(reference, true);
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
                Err(_) if lock(&self.is_read).contains_key(&reference) => {}
                Err(error) => {
                    warn(format_args!(
                        "logs and the driver's messages are left out of the results, since {reference} cannot be read, and so cannot be blanked: {}\n  remedy: let this user get and list Secrets there",
                        error.explain()
                    ));
                    lock(&self.is_read).insert(reference, false);
                }
            }
        };
        join_all(references.into_iter().map(learn)).await;
    }

    pub fn blank(&self, text: &str) -> String {
        self.redactor.blank(text)
    }

    /// For a log, or other words of the driver's: none are kept while one of its values is unknown.
    pub fn blank_or_withhold(&self, text: &str) -> String {
        let unread = (lock(&self.is_read).iter())
            .find_map(|(reference, is_read)| (!is_read).then(|| reference.clone()));
        match unread.filter(|_| !text.is_empty()) {
            Some(it) => left_out(format_args!("all of this, since {it} cannot be read")),
            None => self.blank(text),
        }
    }

    /// What an error shows of a log. It is blanked first, so that the cut splits no value.
    pub fn excerpt(&self, log: &str) -> String {
        last_lines(&self.blank_or_withhold(log))
    }

    /// Only free text is changed, and none whose words are judged, so no value decides a verdict.
    pub fn blank_event(&self, event: &mut Event) {
        match event {
            // These are by the subject, which gets neither the secrets nor the driver's answers.
            Event::ApiEvent(it) if it.kind == "VirtualMachineInstance" => {}
            Event::Answer(_) | Event::Attachment(_) => {
                event.edit_messages(|it| self.blank_or_withhold(it))
            }
            Event::ApiEvent(it) if it.warning => it.message = self.blank_or_withhold(&it.message),
            _ => event.edit_messages(|it| self.blank(it)),
        }
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.values.keys()).finish()
    }
}

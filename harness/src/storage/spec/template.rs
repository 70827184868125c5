//! Placeholders such as `{socket}`, and command lines that no shell reads.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::document::placeholder::pieces;
pub(super) use crate::document::placeholder::{SECRET, names};
use crate::document::suggestion;

/// What each placeholder stands for.
#[derive(Clone, Default)]
pub struct Values(BTreeMap<String, String>);

/// The start of the names of the values that differ outside the nodes. No placeholder has a space.
const OUTSIDE: &str = "outside ";

impl Values {
    pub fn with_outside(self, name: &str, value: impl ToString) -> Self {
        self.with(format!("{OUTSIDE}{name}"), value)
    }

    /// For a command that runs on this machine.
    pub fn outside(&self) -> Self {
        let own = (self.0.iter()).filter_map(|(name, it)| Some((name.strip_prefix(OUTSIDE)?, it)));
        own.fold(self.clone(), |values, (name, it)| values.with(name, it))
    }

    pub fn with(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.0.insert(name.into(), value.to_string());
        self
    }

    /// Without the secrets, for what everyone can read.
    pub fn public(&self) -> Self {
        let mut values = self.clone();
        values.0.retain(|name, _| !name.starts_with(SECRET));
        values
    }

    /// In one pass, so that a value is never read as a placeholder. Unknown ones stay as they are.
    pub fn fill(&self, text: &str) -> String {
        let fill = |(piece, name): (_, Option<&str>)| {
            (name.and_then(|it| self.0.get(it))).map_or(piece, String::as_str)
        };
        pieces(text).map(fill).collect()
    }

    pub fn fill_all(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.fill(text).into(),
            Value::Array(items) => items.iter().map(|it| self.fill_all(it)).collect(),
            Value::Object(fields) => (fields.iter())
                .map(|(key, value)| (key.clone(), self.fill_all(value)))
                .collect(),
            other => other.clone(),
        }
    }
}

pub(super) fn check<'a>(
    mut names: impl Iterator<Item = &'a str>,
    known: &[String],
) -> Result<(), String> {
    let Some(name) = names.find(|name| !known.iter().any(|it| it == name)) else {
        return Ok(());
    };
    // Any other word may be part of a password that has braces in it.
    let shown = match is_ours(name) {
        true => format!("`{{{name}}}`"),
        false => "a word in braces".to_owned(),
    };
    let help = suggestion("placeholder", name, known);
    Err(format!("{shown} stands for nothing here: {help}"))
}

/// It cannot be meant for another program, such as a script in a manifest.
pub(super) fn is_ours(name: &str) -> bool {
    name.starts_with(SECRET) || name.starts_with("backend.")
}

/// Quotes and backslashes group words as in a shell. Nothing is expanded.
pub(super) fn split(line: &str) -> Result<Vec<String>, String> {
    shlex::split(line).ok_or_else(|| "a quote is not closed".to_owned())
}

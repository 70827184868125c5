//! Placeholders such as `{socket}`, and command lines that no shell reads.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::document::{Node, Read, suggestion};

const SECRET: &str = "secret.";

/// What each placeholder stands for.
#[derive(Clone, Default)]
pub struct Values(BTreeMap<String, String>);

impl Values {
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

/// The text in pieces, each with its name if it is a placeholder. `${name}` is someone else's.
fn pieces(mut text: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let is_in_a_name = |it: char| it.is_ascii_alphanumeric() || "._-".contains(it);
    let mut follows_a_dollar = false;
    std::iter::from_fn(move || {
        let name = text.strip_prefix('{').and_then(|rest| {
            let (name, tail) = rest.split_at(rest.find(|it| !is_in_a_name(it))?);
            (tail.starts_with('}') && name.starts_with(char::is_alphabetic)).then_some(name)
        });
        let name = name.filter(|_| !follows_a_dollar);
        let first = text.chars().next()?.len_utf8();
        let plain = || text[first..].find('{').map_or(text.len(), |it| first + it);
        let piece;
        (piece, text) = text.split_at(name.map_or_else(plain, |it| it.len() + 2));
        follows_a_dollar = piece.ends_with('$');
        Some((piece, name))
    })
}

pub(super) fn names(text: &str) -> impl Iterator<Item = &str> {
    pieces(text).filter_map(|(_, name)| name)
}

pub(super) fn check<'a>(
    mut names: impl Iterator<Item = &'a str>,
    known: &[String],
) -> Result<(), String> {
    match names.find(|name| !known.iter().any(|it| it == name)) {
        Some(name) => {
            // Any other word may be part of a password that has braces in it.
            let shown = match is_ours(name) {
                true => format!("`{{{name}}}`"),
                false => "a word in braces".to_owned(),
            };
            let help = suggestion("placeholder", name, known);
            Err(format!("{shown} stands for nothing here: {help}"))
        }
        None => Ok(()),
    }
}

/// It cannot be meant for another program, such as a script in a manifest.
pub(super) fn is_ours(name: &str) -> bool {
    name.starts_with(SECRET) || name.starts_with("backend.")
}

/// For `text`, which `node` gives or names, and which goes into an object that is no Secret.
pub fn refuse_secrets(node: &Node, text: &str, object: &str) -> Read<()> {
    match names(text).find(|it| it.starts_with(SECRET)) {
        Some(name) => Err(node
            .mistake(format!("`{{{name}}}` would put a secret into {object}, where others can read it"))
            .help("a driver gets it with its calls: always with `command`, and otherwise if the class has `csi.storage.k8s.io/provisioner-secret-name: \"{secret}\"` and `-namespace: \"{namespace}\"`, and likewise for the other calls")),
        None => Ok(()),
    }
}

/// Quotes and backslashes group words as in a shell. Nothing is expanded.
pub(super) fn split(line: &str) -> Result<Vec<String>, String> {
    shlex::split(line).ok_or_else(|| "a quote is not closed".to_owned())
}

//! Finds known names inside a text, in time that does not grow with their number.

use std::collections::BTreeMap;

/// By length, of which there are few: most names are UIDs or hashes.
#[derive(Default)]
pub(super) struct Names(BTreeMap<usize, BTreeMap<String, String>>);

impl Names {
    /// What the name stands for.
    pub fn entry(&mut self, name: &str) -> std::collections::btree_map::Entry<'_, String, String> {
        self.0.entry(name.len()).or_default().entry(name.to_owned())
    }

    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.0.values().flat_map(BTreeMap::keys)
    }

    /// Each name that is a part of `text`, with what it stands for.
    pub fn within(&self, text: &str) -> impl Iterator<Item = (&String, &String)> {
        (self.0.range(..=text.len())).flat_map(move |(length, names)| {
            let parts = (0..=text.len() - length).filter_map(move |at| text.get(at..at + length));
            parts.filter_map(|part| names.get_key_value(part))
        })
    }
}

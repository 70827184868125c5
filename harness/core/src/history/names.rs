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

    pub fn get(&self, name: &str) -> Option<&str> {
        Some(self.0.get(&name.len())?.get(name)?)
    }

    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.0.values().flat_map(BTreeMap::keys)
    }

    /// Each name that `text` [mentions], with what it stands for.
    pub fn within(&self, text: &str) -> impl Iterator<Item = (&String, &String)> {
        (self.0.range(..=text.len())).flat_map(move |(length, names)| {
            (0..=text.len() - length).filter_map(move |at| {
                let found = names.get_key_value(text.get(at..at + length)?);
                found.filter(|it| stands_alone(text, at, it.0))
            })
        })
    }
}

/// `volume-20.img` mentions `volume-20`, and not `volume-2`.
pub(super) fn mentions(text: &str, name: &str) -> bool {
    (text.match_indices(name)).any(|(at, _)| stands_alone(text, at, name))
}

fn stands_alone(text: &str, at: usize, name: &str) -> bool {
    let join = |one: &str, next: &str| {
        one.ends_with(char::is_alphanumeric) && next.starts_with(char::is_alphanumeric)
    };
    !join(&text[..at], name) && !join(name, &text[at + name.len()..])
}

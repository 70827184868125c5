//! How large the volumes are to be that a step has resized.

use std::collections::BTreeMap;

/// By volume.
#[derive(Default)]
pub struct Expansions {
    asked: BTreeMap<String, Expansion>,
    /// The largest size at which a guest has written to its last block.
    pub(super) ends: BTreeMap<String, u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Expansion {
    pub bytes: u64,
    pub image: Option<u64>,
}

impl Expansions {
    pub(super) fn ask(&mut self, volume: &str, bytes: u64, image: Option<u64>) {
        self.asked
            .insert(volume.to_owned(), Expansion { bytes, image });
    }

    pub(super) fn see_an_end(&mut self, volume: &str, bytes: u64) {
        let end = self.ends.entry(volume.to_owned()).or_default();
        *end = bytes.max(*end);
    }

    pub(super) fn forget(&mut self, volume: &str) {
        self.asked.remove(volume);
        self.ends.remove(volume);
    }

    pub fn of(&self, volume: &str) -> Option<Expansion> {
        self.asked.get(volume).copied()
    }
}

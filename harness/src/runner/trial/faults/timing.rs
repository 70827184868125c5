//! When to interrupt a call, so that the driver is in the middle of it.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::scenario::CsiMethod;

/// For a call that the trial has not seen before.
const GUESS: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Timing {
    /// The shortest success of each call.
    shortest: BTreeMap<CsiMethod, Duration>,
    /// By gate, the calls that were answered before it could act.
    misses: BTreeMap<String, u32>,
}

impl Timing {
    pub fn note(&mut self, method: CsiMethod, took: Duration) {
        let shortest = self.shortest.entry(method).or_insert(took);
        *shortest = took.min(*shortest);
    }

    pub fn note_a_miss(&mut self, gate: &str) {
        *self.misses.entry(gate.to_owned()).or_default() += 1;
    }

    /// Sooner after a miss. After two, the driver gets no time at all, which cannot miss.
    pub fn delay(&self, gate: &str, method: CsiMethod) -> Duration {
        let usual = self.shortest.get(&method).copied().unwrap_or(GUESS);
        match self.misses.get(gate) {
            None => usual / 2,
            Some(1) => usual / 8,
            Some(_) => Duration::ZERO,
        }
    }
}

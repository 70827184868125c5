//! What the model has found out about a scenario.

use std::collections::BTreeMap;

use super::obstacles::WaitExpectation;

#[derive(Clone, Debug, Default)]
pub struct Waits {
    pub(super) by_line: BTreeMap<usize, WaitExpectation>,
    /// Once the faults are lifted.
    pub rest: WaitExpectation,
    /// The same, if the steps end early.
    pub early_rest: WaitExpectation,
    /// A step may have done something that keeps even the clean-up from ending.
    pub is_obscure: bool,
}

impl Waits {
    pub fn at(&self, line: usize) -> WaitExpectation {
        self.by_line.get(&line).copied().unwrap_or_default()
    }

    pub fn count(&self, expectation: WaitExpectation) -> usize {
        let all = self.by_line.values().chain([&self.rest]);
        all.filter(|it| **it == expectation).count()
    }

    pub(super) fn note(&mut self, line: usize, expectation: WaitExpectation) {
        let noted = self.by_line.entry(line).or_default();
        *noted = expectation.max(*noted);
    }
}

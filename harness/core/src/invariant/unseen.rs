//! The ranges of `resourceVersion` that a relist skipped.

use std::collections::BTreeMap;

/// The last version of each range, by its first. No two overlap.
#[derive(Default)]
pub(super) struct Unseen(BTreeMap<u64, u64>);

impl Unseen {
    pub fn add(&mut self, mut first: u64, mut last: u64) {
        if first > last {
            return;
        }
        while let Some((&start, &end)) = self.0.range(..=last).next_back()
            && end >= first
        {
            self.0.remove(&start);
            (first, last) = (first.min(start), last.max(end));
        }
        self.0.insert(first, last);
    }

    pub fn contains(&self, version: u64) -> bool {
        (self.0.range(..=version).next_back()).is_some_and(|(_, last)| version <= *last)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_version_is_unseen_if_any_range_has_it(ranges in prop::collection::vec((0..30u64, 0..30u64), 0..6)) {
            let mut unseen = super::Unseen::default();
            ranges.iter().for_each(|it| unseen.add(it.0, it.1));
            for version in 0..30 {
                let expected = ranges.iter().any(|it| (it.0..=it.1).contains(&version));
                prop_assert_eq!(unseen.contains(version), expected);
            }
        }
    }
}

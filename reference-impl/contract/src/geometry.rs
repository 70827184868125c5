//! Where a guest's blocks go on a disk.
//!
//! Block 0 is the label, which holds the geometry. The disk is cut into one stripe for each slot of
//! a ring, and each stripe begins with that slot of every region. Marks are written once, between
//! the slots and up to the last block.

use std::ops::Range;

use crate::block::{BLOCK, MOST_REGIONS, RING};

/// Of the marks that every disk has, counting the label.
const SAMPLES: u64 = 16;
/// In blocks: 1 MiB.
const EXTENT: u64 = 256;
/// A disk with more extents than this is filled in this many places.
const MOST_FILLED: u64 = 256;
pub const LARGEST_FILL: u64 = MOST_FILLED * EXTENT * BLOCK as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub blocks: u64,
    pub regions: u32,
    /// It has marks in every block that is no slot, or in 256 MiB of them.
    pub is_filled: bool,
}

impl Geometry {
    /// As the label holds it, in the place of a write's number.
    pub fn pack(self) -> u64 {
        self.blocks << 16 | u64::from(self.regions) << 1 | u64::from(self.is_filled)
    }

    pub fn unpack(packed: u64) -> Self {
        Self {
            blocks: packed >> 16,
            regions: ((packed as u32 & 0xffff) >> 1).min(MOST_REGIONS),
            is_filled: packed & 1 == 1,
        }
    }

    fn stripe(self) -> u64 {
        self.blocks / RING as u64
    }

    pub fn has_room(self) -> bool {
        self.stripe() > u64::from(self.regions) + 1
    }

    /// The blocks of this slot, by region. A guest's first write goes to the last stripe.
    pub fn slots(self, slot: usize) -> Range<u64> {
        let start = ((RING - slot) % RING) as u64 * self.stripe() + 1;
        start..start + u64::from(self.regions)
    }

    /// The marks of a disk that is not filled, in runs of blocks. A filled one has them too.
    pub fn samples(self) -> Vec<Range<u64>> {
        self.between_slots(self.spread(SAMPLES, 1))
    }

    /// All of its marks, in runs of at most 1 MiB.
    pub fn marks(self) -> Vec<Range<u64>> {
        let filled = self.is_filled.then(|| self.spread(MOST_FILLED, EXTENT));
        [
            self.samples(),
            self.between_slots(filled.unwrap_or_default()),
        ]
        .concat()
    }

    /// What is read of a new disk, to see whether it is blank.
    pub fn survey(self) -> Vec<Range<u64>> {
        self.spread(if self.is_filled { MOST_FILLED } else { SAMPLES }, EXTENT)
    }

    /// From the first block to the last. They cover a disk that is no larger than they are.
    fn spread(self, count: u64, length: u64) -> Vec<Range<u64>> {
        let starts = match self.blocks <= count * length {
            true => Vec::from_iter((0..self.blocks).step_by(length as usize)),
            false => Vec::from_iter((0..count).map(|it| it * (self.blocks - length) / (count - 1))),
        };
        Vec::from_iter(
            starts
                .into_iter()
                .map(|it| it..self.blocks.min(it + length)),
        )
    }

    fn between_slots(self, extents: Vec<Range<u64>>) -> Vec<Range<u64>> {
        let slots = Vec::from_iter((0..RING).map(|it| self.slots(it)));
        let is_free = |block: &u64| *block > 0 && !slots.iter().any(|it| it.contains(block));
        let runs = |extent: Range<u64>| {
            let free = Vec::from_iter(extent.filter(is_free));
            let runs = free.chunk_by(|one, next| one + 1 == *next);
            Vec::from_iter(runs.map(|it| it[0]..it[0] + it.len() as u64))
        };
        extents.into_iter().flat_map(runs).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 24, ..Default::default()
        })]

        #[test]
        fn marks_reach_the_last_block_and_fill_all_that_the_label_and_the_slots_leave(
            blocks in prop_oneof![2304..9000_u64, 1_u64 << 18..1 << 40],
            regions in 1..=MOST_REGIONS,
            is_filled: bool,
        ) {
            let it = Geometry { blocks, regions, is_filled };
            prop_assert!(it.has_room() && Geometry::unpack(it.pack()) == it);
            let marks = BTreeSet::from_iter(it.marks().into_iter().flatten());
            let others = BTreeSet::from_iter((0..RING).flat_map(|slot| it.slots(slot)).chain([0]));
            prop_assert_eq!(others.len(), RING * regions as usize + 1);
            prop_assert_eq!(marks.last(), Some(&(blocks - 1)));
            prop_assert!(marks.is_disjoint(&others));
            let used = (marks.len() + others.len()) as u64;
            prop_assert!(!is_filled || used >= blocks.min(MOST_FILLED * EXTENT));
        }
    }
}

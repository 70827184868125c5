//! What an open disk holds. Nothing here writes.

use std::ops::Range;

use plugfest_contract::block::{self, BLOCK, Content, RING};
use plugfest_contract::{Found, Geometry, Outcome, Ring, Unlabelled};

use super::medium::{Medium, offset};

/// Each step returns what it has to report, whether it worked or not.
pub type Step<T = Outcome> = Result<T, Outcome>;

/// A read that overlaps another guest's write can see half of it. Damage stays; that does not.
const MOST_READS: usize = 4;

pub struct Reading<'a> {
    pub medium: &'a Medium,
    pub identity: &'a str,
}

/// The number in one of this disk's own blocks, or else what is there.
type Held = Result<u64, Found>;

impl Reading<'_> {
    fn blocks(&self, blocks: &Range<u64>) -> Step<Vec<Held>> {
        let (mut read, device) = (self.medium.read(blocks)?, Some(self.medium.device));
        let decode = |read: &[[u8; BLOCK]]| {
            let numbered = blocks.clone().zip(read);
            Vec::from_iter(numbered.map(|(number, it)| block::decode(it, offset(number))))
        };
        let mut contents = decode(&read);
        for _ in 1..MOST_READS {
            if !contents.contains(&Content::Corrupt) && !contents.contains(&Content::Foreign) {
                break;
            }
            let earlier = std::mem::replace(&mut read, self.medium.read(blocks)?);
            if *earlier == *read {
                break;
            }
            contents = decode(&read);
        }
        let held = |content| match content {
            Content::Written { identity, sequence } => match identity {
                own if own == block::clip(self.identity) => Ok(Ok(sequence)),
                found => Err(Outcome::Foreign { found, device }),
            },
            Content::Zeros => Ok(Err(Found::Zeros)),
            Content::Corrupt => Ok(Err(Found::CorruptBlock)),
            Content::Foreign => Ok(Err(Found::ForeignBytes)),
        };
        contents.into_iter().map(held).collect()
    }

    pub fn damaged(&self, block: u64, found: Found) -> Outcome {
        Outcome::Damaged {
            device: self.medium.device,
            offset: offset(block),
            found,
        }
    }

    pub fn label(&self) -> Step<Result<Geometry, Found>> {
        let label = self.blocks(&(0..1))?[0].map(Geometry::unpack);
        let blocks = self.medium.bytes / BLOCK as u64;
        match label {
            Ok(it) if it.blocks > blocks => Err(self.damaged(blocks, Found::EndOfDisk)),
            label => Ok(label),
        }
    }

    /// The number of the write in one slot, or 0.
    pub fn slot(&self, block: u64) -> Step<u64> {
        Ok(self.blocks(&(block..block + 1))?[0].unwrap_or(0))
    }

    /// By region.
    pub fn rings(&self, geometry: Geometry) -> Step<Vec<Ring>> {
        let mut rings = vec![Ring::default(); geometry.regions as usize];
        for slot in 0..RING {
            for (ring, held) in rings.iter_mut().zip(self.blocks(&geometry.slots(slot))?) {
                ring[slot] = held.unwrap_or(0);
            }
        }
        Ok(rings)
    }

    pub fn verify(&self, marks: &[Range<u64>]) -> Step<()> {
        for run in marks {
            for (block, held) in run.clone().zip(self.blocks(run)?) {
                held.map_err(|found| self.damaged(block, found))?;
            }
        }
        Ok(())
    }

    /// Its own blocks do not count: another guest may be labelling it.
    pub fn survey(&self, geometry: Geometry) -> Step<Unlabelled> {
        let (mut first, mut is_noise) = (None, true);
        for extent in geometry.survey() {
            let held = self.blocks(&extent)?;
            let is_other = |it: &Held| it.is_err_and(|it| it != Found::Zeros);
            let other = held.iter().position(is_other);
            first = first.or(other.map(|it| offset(extent.start + it as u64)));
            is_noise &= !held.contains(&Err(Found::Zeros));
            if is_noise {
                let read = self.medium.read(&extent)?;
                let mut blocks = held.iter().zip(&*read);
                is_noise = blocks.all(|(held, it)| {
                    held.is_ok() || block::is_noise(it) || block::is_a_guests(it)
                });
            }
        }
        Ok(match first {
            None => Unlabelled::Zeros,
            Some(_) if is_noise => Unlabelled::Noise,
            Some(offset) => Unlabelled::Bytes(offset),
        })
    }
}

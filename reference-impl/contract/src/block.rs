//! What the guest writes on a disk.
//!
//! A disk is a row of regions, one for each consumer. A region is a ring of blocks, and write
//! number `n` goes to slot `n % RING`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub const BLOCK: usize = 4096;
pub const RING: usize = 8;
pub const MOST_REGIONS: u32 = 256;
/// The size of a disk image: room for every region.
pub const IMAGE_SIZE: u64 = (BLOCK * RING) as u64 * MOST_REGIONS as u64;

const MAGIC: &[u8; 8] = b"plugfst1";
const LONGEST_IDENTITY: usize = 1024;

/// Which region a guest writes, out of how many that it reads. Written `INDEX/COUNT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    pub index: u32,
    pub count: u32,
}

impl FromStr for Region {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |(index, count): (&str, &str)| Some((index.parse().ok()?, count.parse().ok()?));
        match text.split_once('/').and_then(parse) {
            Some((index, count)) if index < count && count <= MOST_REGIONS => {
                Ok(Self { index, count })
            }
            _ => Err(format!(
                "expected INDEX/COUNT, with INDEX < COUNT <= {MOST_REGIONS}"
            )),
        }
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    /// No guest has written here.
    Blank,
    Written {
        identity: String,
        sequence: u64,
    },
    Corrupt,
}

/// The checksum covers the block's offset, so a block in the wrong place reads as corrupt.
pub fn encode(block: &mut [u8; BLOCK], offset: u64, identity: &str, sequence: u64) {
    let identity = clip(identity).as_bytes();
    // The filler differs from write to write, so that a torn block fails its checksum.
    block.fill(sequence as u8);
    block[..8].copy_from_slice(MAGIC);
    block[12..20].copy_from_slice(&sequence.to_le_bytes());
    block[20..22].copy_from_slice(&(identity.len() as u16).to_le_bytes());
    block[22..22 + identity.len()].copy_from_slice(identity);
    let sum = checksum(block, offset);
    block[8..12].copy_from_slice(&sum);
}

pub fn decode(block: &[u8; BLOCK], offset: u64) -> Content {
    if !block.starts_with(MAGIC) {
        return Content::Blank;
    }
    let written = || {
        (block[8..12] == checksum(block, offset)).then_some(())?;
        let length = usize::from(u16::from_le_bytes([block[20], block[21]]));
        Some(Content::Written {
            identity: String::from_utf8(block.get(22..22 + length)?.to_vec()).ok()?,
            sequence: u64::from_le_bytes(block[12..20].try_into().ok()?),
        })
    };
    written().unwrap_or(Content::Corrupt)
}

/// As much of an identity as a block has room for.
pub fn clip(identity: &str) -> &str {
    &identity[..identity.floor_char_boundary(LONGEST_IDENTITY)]
}

fn checksum(block: &[u8; BLOCK], offset: u64) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&offset.to_le_bytes());
    hasher.update(&block[12..]);
    hasher.finalize().to_le_bytes()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn a_block_reads_back_only_whole_and_in_its_place(
            identity in ".{0,60}", sequence: u64, flipped in 0..BLOCK,
        ) {
            let mut block = [0; BLOCK];
            encode(&mut block, 4096, &identity, sequence);
            let written = Content::Written { identity, sequence };
            prop_assert_eq!(&decode(&block, 4096), &written);
            prop_assert_eq!(decode(&block, 8192), Content::Corrupt);
            block[flipped] ^= 1;
            prop_assert_ne!(decode(&block, 4096), written);
        }
    }
}

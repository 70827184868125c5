//! The blocks that a guest writes. [`Geometry`](crate::Geometry) says where they go.
//!
//! Each consumer has a region, which is a ring of slots: write number `n` goes to slot `n % RING`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub const BLOCK: usize = 4096;
pub const RING: usize = 8;
pub const MOST_REGIONS: u32 = 256;
/// The usual size of a disk image: room for every region, within a filesystem of 16 MiB.
pub const IMAGE_SIZE: u64 = 9 << 20;

const MAGIC: &[u8; 8] = b"plugfst2";
const DOS_TABLE: std::ops::Range<usize> = 446..510;
const EXT_MAGIC_AT: usize = 1080;
const LONGEST_IDENTITY: usize = 1024;
/// Random bytes give about 2,016 different pairs in a block, and text or a filesystem far fewer.
const PAIRS_OF_NOISE: usize = 1900;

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
    Zeros,
    Written {
        identity: String,
        sequence: u64,
    },
    /// A guest's block that has changed, or is in the wrong place.
    Corrupt,
    /// No guest has written this.
    Foreign,
}

/// The checksum covers the block's offset, so a block in the wrong place reads as corrupt.
///
/// The first half differs for every offset and write, so that storage cannot merge two blocks. The
/// second half is one byte that is not zero, which QEMU can verify by itself.
pub fn encode(block: &mut [u8; BLOCK], offset: u64, identity: &str, sequence: u64) {
    let identity = clip(identity).as_bytes();
    let (varied, uniform) = block.split_at_mut(BLOCK / 2);
    let mut state = offset ^ sequence.rotate_left(40);
    for word in varied.as_chunks_mut().0 {
        state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        *word = (state ^ (state >> 32)).to_le_bytes();
    }
    uniform.fill((sequence % 255) as u8 + 1);
    if offset == 0 {
        // A VM's disk has a partition table or a filesystem, and a driver must care about neither.
        block[DOS_TABLE].fill(0);
        block[DOS_TABLE.end..][..2].copy_from_slice(&[0x55, 0xaa]);
        block[EXT_MAGIC_AT..][..2].copy_from_slice(&[0x53, 0xef]);
    }
    block[..8].copy_from_slice(MAGIC);
    block[12..20].copy_from_slice(&sequence.to_le_bytes());
    block[20..22].copy_from_slice(&(identity.len() as u16).to_le_bytes());
    block[22..22 + identity.len()].copy_from_slice(identity);
    let sum = checksum(block, offset);
    block[8..12].copy_from_slice(&sum);
}

pub fn decode(block: &[u8; BLOCK], offset: u64) -> Content {
    let written = || {
        (block[8..12] == checksum(block, offset)).then_some(())?;
        let length = usize::from(u16::from_le_bytes([block[20], block[21]]));
        Some(Content::Written {
            identity: String::from_utf8(block.get(22..22 + length)?.to_vec()).ok()?,
            sequence: u64::from_le_bytes(block[12..20].try_into().ok()?),
        })
    };
    match is_a_guests(block) {
        true => written().unwrap_or(Content::Corrupt),
        false if *block == [0; BLOCK] => Content::Zeros,
        false => Content::Foreign,
    }
}

pub fn is_a_guests(block: &[u8; BLOCK]) -> bool {
    block.starts_with(MAGIC)
}

/// As a part of an encrypted disk reads that was never written.
pub fn is_noise(block: &[u8; BLOCK]) -> bool {
    let mut is_seen = vec![false; 1 << 16];
    let pairs = block.as_chunks().0.iter().map(|it| u16::from_le_bytes(*it));
    let new = pairs.filter(|it| !std::mem::replace(&mut is_seen[usize::from(*it)], true));
    new.count() >= PAIRS_OF_NOISE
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

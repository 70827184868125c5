//! What a guest reports about its disks. Histories store it.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::Device;
use crate::block::RING;

/// The write number in each slot of a region; 0 where there is none, or it is corrupt.
pub type Ring = [u64; RING];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IoReport {
    pub disk: String,
    /// What the guest was told that this disk is.
    pub identity: String,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// The disk was opened afresh, and its label, its marks and its regions were read.
    Read {
        /// The block device, or the device of the image's filesystem.
        device: Device,
        /// The regions that hold anything, by index.
        regions: Vec<(u32, Ring)>,
        /// The size of a block device.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        bytes: Option<u64>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        unlabelled: Option<Unlabelled>,
    },
    /// This write is synced, and was read back.
    Wrote { region: u32, sequence: u64 },
    /// The disk has grown to this size and had no mark in its last block. That is now synced, and was read back.
    Extended { bytes: u64 },
    /// A disk that the guest was given read-only has turned a write down.
    Refused {},
    /// A system call failed.
    Failed {
        error: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        errno: Option<i32>,
    },
    /// The disk bears another identity. Nothing was written to it.
    Foreign {
        found: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        device: Option<Device>,
    },
    /// The guest's own region is not as it left it. Nothing was written to it.
    Changed { expected: Ring, found: Ring },
    /// The label or a mark is gone from a disk that has taken writes. Nothing was written to it.
    Damaged {
        device: Device,
        offset: u64,
        found: Found,
    },
    /// `present` says whether the disk's node or mount was still there.
    Closed { present: bool },
}

impl Outcome {
    /// The number of a write that the guest has found in its region, and that is later than its own.
    pub fn foreign_write(&self) -> Option<u64> {
        let Self::Changed { expected, found } = self else {
            return None;
        };
        found
            .iter()
            .max()
            .filter(|it| Some(*it) > expected.iter().max())
            .copied()
    }
}

/// What a disk holds that no guest has labelled yet.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unlabelled {
    Zeros,
    /// Random bytes in every block that was read, as a new encrypted disk has.
    Noise,
    /// The first block with anything else is at this offset.
    Bytes(u64),
}

/// What is in the place of a block that a guest wrote.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Found {
    Zeros,
    ForeignBytes,
    CorruptBlock,
    EndOfDisk,
}

impl fmt::Display for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Zeros => "zeros",
            Self::ForeignBytes => "bytes that no guest wrote",
            Self::CorruptBlock => "a block that is corrupt or misplaced",
            Self::EndOfDisk => "its end",
        })
    }
}

impl From<io::Error> for Outcome {
    fn from(error: io::Error) -> Self {
        let (errno, error) = (error.raw_os_error(), error.to_string());
        Self::Failed { error, errno }
    }
}

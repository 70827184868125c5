//! What a guest reports about its disks. Histories store it.

use std::collections::BTreeMap;
use std::io;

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
    /// The disk was opened afresh and read whole.
    Read {
        /// The block device, or the device of the image's filesystem.
        device: Device,
        /// The regions that hold anything, by index.
        regions: Vec<(u32, Ring)>,
    },
    /// This write is synced, and was read back.
    Wrote { region: u32, sequence: u64 },
    /// A system call failed.
    Failed { error: String },
    /// The disk bears another identity. Nothing was written to it.
    Foreign { found: String },
    /// The guest's own region is not as it left it. Nothing was written to it.
    Changed { expected: Ring, found: Ring },
    /// `present` says whether the disk's node or mount was still there.
    Closed { present: bool },
}

impl From<io::Error> for Outcome {
    fn from(error: io::Error) -> Self {
        let error = error.to_string();
        Self::Failed { error }
    }
}

impl Outcome {
    pub fn read(device: Device, regions: &BTreeMap<u32, Ring>) -> Self {
        let used = regions.iter().filter(|(_, ring)| **ring != Ring::default());
        Self::Read {
            device,
            regions: used.map(|(index, ring)| (*index, *ring)).collect(),
        }
    }
}

//! Device numbers.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A device's major and minor number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Device(pub u32, pub u32);

impl Device {
    pub fn from_raw(raw: u64) -> Self {
        Self(rustix::fs::major(raw), rustix::fs::minor(raw))
    }

    pub fn raw(self) -> u64 {
        rustix::fs::makedev(self.0, self.1)
    }

    /// Reads `MAJOR:MINOR`.
    pub fn parse(text: &str) -> Option<Self> {
        let (major, minor) = text.split_once(':')?;
        Some(Self(major.parse().ok()?, minor.parse().ok()?))
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.0, self.1)
    }
}

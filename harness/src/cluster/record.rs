//! `cluster.json`: what one of our clusters is.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::system::random_hex;

const VERSION: u64 = 1;
const ID_BYTES: usize = 4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    version: u64,
    /// Random. It marks what the cluster leaves in the kernel.
    pub id: String,
    pub provider: Provider,
    pub nodes: usize,
    pub kubernetes: String,
    pub timers: Timers,
    /// It has listed its files and its loop devices from the start. Those of 0.1.0 have not.
    #[serde(default)]
    pub(super) keeps_lists: bool,
    /// Where its folder was made, which tells that from a copy.
    #[serde(default)]
    pub(super) folder: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Provider {
    Local,
    Kind,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Timers {
    Fast,
    Stock,
}

#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("has version {0}, and this plugfest reads version {VERSION}: use a newer plugfest")]
    Version(u64),
    #[error("is damaged, or is not plugfest's ({0}): put it right, or move its folder away")]
    Damaged(#[from] serde_json::Error),
}

impl Record {
    pub fn new(
        provider: Provider,
        nodes: usize,
        kubernetes: &semver::Version,
        timers: Timers,
    ) -> Result<Self> {
        let (id, kubernetes) = (random_hex(ID_BYTES)?, kubernetes.to_string());
        Ok(Self {
            version: VERSION,
            id,
            provider,
            nodes,
            kubernetes,
            timers,
            keeps_lists: true,
            folder: String::new(),
        })
    }

    /// The version is read first, since another one may have other fields.
    pub fn parse(bytes: &[u8]) -> Result<Self, Unusable> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let record: Self = match serde_json::from_slice(bytes)? {
            Versioned { version: VERSION } => serde_json::from_slice(bytes)?,
            Versioned { version } => return Err(Unusable::Version(version)),
        };
        // Devices, containers and cgroups are removed by the id, and a part of one would match others'.
        match hex::decode(&record.id) {
            Ok(id) if id.len() == ID_BYTES && record.nodes > 0 => Ok(record),
            _ => Err(Unusable::Damaged(serde::de::Error::custom(
                "its id or its number of nodes is not valid",
            ))),
        }
    }

    /// In the names of the cluster's cgroups, containers and folders.
    pub fn mark(&self) -> String {
        format!("plugfest-{}", self.id)
    }

    pub fn volumes_dir(&self) -> PathBuf {
        Path::new("/run").join(self.mark())
    }
}

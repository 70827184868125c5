//! How the mounter tells the guest which disks it has: one JSON line each way on a Unix socket.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::str::FromStr;

use plugfest_contract::Ring;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use plugfest_contract::block::Region;

/// The mounter runs as root and the guest does not, so its answer is bounded.
const LONGEST_MESSAGE: u64 = 1 << 20;

/// Written `NAME:PATH:IDENTITY` on a command line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiskSpec {
    pub name: String,
    pub path: PathBuf,
    pub identity: String,
}

impl FromStr for DiskSpec {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.splitn(3, ':').collect::<Vec<_>>()[..] {
            [name, path, identity] => Ok(Self {
                name: name.to_owned(),
                path: path.into(),
                identity: identity.to_owned(),
            }),
            _ => Err("expected NAME:PATH:IDENTITY"),
        }
    }
}

/// The guest closes every disk that this does not name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Domain {
    pub open: Vec<DiskSpec>,
    /// Stay open if they are, but cannot be opened now.
    pub keep: BTreeSet<String>,
    /// For the disks that are opened from now on.
    pub region: Option<Region>,
    pub run: Run,
    /// From the guest that it is to take over from.
    pub memory: Memory,
}

/// What a guest has last written to each disk, by the disk's identity.
pub(crate) type Memory = BTreeMap<String, Ring>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Run {
    #[default]
    Write,
    AsBefore,
    /// It keeps its disks, and all that it has written is synced.
    Pause,
    Exit,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DomainState {
    pub open: BTreeSet<String>,
    /// Why a disk could not be opened, by name.
    pub errors: BTreeMap<String, String>,
    /// Only while it is paused.
    pub memory: Option<Memory>,
}

pub(crate) fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(format!("{}\n", serde_json::to_string(message)?).as_bytes())
}

pub(crate) fn receive<T: DeserializeOwned>(stream: &UnixStream) -> io::Result<T> {
    let mut line = String::new();
    BufReader::new(stream.take(LONGEST_MESSAGE)).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

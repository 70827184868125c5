//! The disks in a libvirt domain's description.

use std::io;
use std::path::PathBuf;

use serde::Deserialize;
use sha2::{Digest, Sha256};

#[derive(Clone, Debug, PartialEq)]
pub struct Drive {
    /// The volume's name in the VM.
    pub name: String,
    pub serial: String,
    /// In the launcher.
    pub path: PathBuf,
    /// New each time that it is plugged.
    pub index: u32,
}

/// KubeVirt puts this before a volume's name.
pub const ALIAS: &str = "ua-";

/// An identity is too long for a disk's serial number, and has a slash.
pub fn serial_of(identity: &str) -> String {
    hex::encode(&Sha256::digest(identity)[..8])
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Element {
    #[serde(rename = "@name")]
    name: String,
    #[serde(rename = "@dev", alias = "@file")]
    path: PathBuf,
    #[serde(rename = "@index")]
    index: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Disk {
    source: Element,
    alias: Element,
    serial: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Devices {
    disk: Vec<Disk>,
}

#[derive(Deserialize)]
struct Domain {
    devices: Devices,
}

pub fn drives(xml: &str) -> io::Result<Vec<Drive>> {
    let domain: Domain = quick_xml::de::from_str(xml).map_err(io::Error::other)?;
    let drive = |disk: Disk| {
        Some(Drive {
            name: disk.alias.name.strip_prefix(ALIAS)?.to_owned(),
            serial: disk.serial,
            path: disk.source.path,
            index: disk.source.index,
        })
    };
    Ok(domain.devices.disk.into_iter().filter_map(drive).collect())
}

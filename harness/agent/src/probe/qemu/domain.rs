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

#[derive(Deserialize)]
struct Devices {
    #[serde(default)]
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_kubevirt_s_disks_is_found_with_its_path_and_index() {
        let xml = "<domain type='qemu' id='1'><name>n_vm</name><devices>
          <emulator>/usr/bin/qemu-system-x86_64</emulator>
          <disk type='block' device='disk'>
            <driver name='qemu' type='raw'/><source dev='/disks/a' index='2'/><backingStore/>
            <serial>one</serial><alias name='ua-a'/>
          </disk>
          <disk type='file'><source file='/disks/b.img' index='3'/><alias name='ua-b'/></disk>
          <disk type='file'><alias name='scsi0-0-0-2'/></disk>
          <controller type='scsi' index='0'><alias name='scsi0'/></controller>
        </devices></domain>";
        let drive = |name: &str, serial: &str, path: &str, index| Drive {
            name: name.into(),
            serial: serial.into(),
            path: path.into(),
            index,
        };
        let expected = [
            drive("a", "one", "/disks/a", 2),
            drive("b", "", "/disks/b.img", 3),
        ];
        assert_eq!(drives(xml).unwrap(), expected);
    }
}

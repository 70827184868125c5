//! Damages a disk in a launcher, or the record of it, behind the mounter's back.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use plugfest_contract::Device;
use plugfest_contract::layout::{HOTPLUG_VOLUME, IMAGE_SUFFIX, empty_dir};
use plugfest_reference::device_rules::Cgroup;
use rustix::mount::{UnmountFlags, mount_bind, unmount};

use super::inspect::{containers_of, unless_gone};
use crate::protocol::Damage;
use crate::scenario::DamageKind;

/// Keeps a disk from being taken out for as long as it lives.
pub enum BusyDisk {
    None,
    /// An open image cannot be unmounted.
    Open {
        _image: File,
    },
    /// A device node with a mount on it cannot be removed.
    Covered(PathBuf),
}

pub fn damage(pods: &Path, order: &Damage) -> io::Result<BusyDisk> {
    let directory = pods.join(empty_dir(&order.pod, HOTPLUG_VOLUME));
    let (node, record) = (directory.join(&order.disk), &order.record);
    let image = directory.join(format!("{}{IMAGE_SUFFIX}", order.disk));
    match (order.harm, unless_gone(node.symlink_metadata())?.is_some()) {
        (DamageKind::Removed, true) => fs::remove_file(node)?,
        (DamageKind::Removed, false) => {
            unmount(&image, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)?;
            fs::remove_file(image)?;
        }
        (DamageKind::Forbidden, true) => {
            let device = Device::from_raw(node.metadata()?.rdev());
            for cgroup in containers_of(&order.pod, &Cgroup::root())? {
                cgroup.set(device, false)?;
            }
        }
        (DamageKind::Forbidden, false) => {
            return Err(io::Error::other("only a block disk has a device rule"));
        }
        (DamageKind::Unrecorded, _) => fs::remove_file(record)?,
        (DamageKind::Garbled, _) => {
            let record = File::options().write(true).open(record)?;
            record.set_len(record.metadata()?.len() / 2)?;
        }
        (DamageKind::Busy, true) => {
            mount_bind(&node, &node)?;
            return Ok(BusyDisk::Covered(node));
        }
        (DamageKind::Busy, false) => {
            return File::open(image).map(|_image| BusyDisk::Open { _image });
        }
    }
    Ok(BusyDisk::None)
}

impl Drop for BusyDisk {
    fn drop(&mut self) {
        if let Self::Covered(node) = self {
            // It fails only if someone else has cleared the way already.
            let _ = unmount(&*node, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
        }
    }
}

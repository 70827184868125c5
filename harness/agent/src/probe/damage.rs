//! Damages a disk in a launcher, or the record of it, behind the mounter's back.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use plugfest_contract::layout::{HOTPLUG_VOLUME, IMAGE_SUFFIX, empty_dir};
use rustix::mount::{UnmountFlags, mount_bind, unmount};

use super::inspect::unless_gone;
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

pub fn damage(
    pods: &Path,
    pod: &str,
    disk: &str,
    kind: DamageKind,
    record: &Path,
) -> io::Result<BusyDisk> {
    let directory = pods.join(empty_dir(pod, HOTPLUG_VOLUME));
    let node = directory.join(disk);
    let image = directory.join(format!("{disk}{IMAGE_SUFFIX}"));
    match (kind, unless_gone(node.symlink_metadata())?.is_some()) {
        (DamageKind::Removed, true) => fs::remove_file(node)?,
        (DamageKind::Removed, false) => {
            unmount(&image, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)?;
            fs::remove_file(image)?;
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
            return Ok(BusyDisk::Open {
                _image: File::open(image)?,
            });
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

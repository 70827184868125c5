//! The guest in a launcher pod that KubeVirt's controller has made.

use std::os::unix::fs::{FileTypeExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::options::Options;
use plugfest_contract::block::Region;
use plugfest_contract::layout::{KUBEVIRT_STATE_PATH, PRIVATE_PATH, STATE_VOLUME};

/// Where that pod has the filesystem volumes that it boots with. Its block volumes are in `/dev`.
const FILESYSTEMS: &str = "/var/run/kubevirt-private/vmi-disks";

/// Gives the fixed disks the names that they have in the reference's launcher, and runs the guest.
pub async fn stand_in() -> io::Result<()> {
    let link = |disk: &Path, name: PathBuf| symlink(disk, Path::new(PRIVATE_PATH).join(name));
    let filesystems = fs::read_dir(FILESYSTEMS).into_iter().flatten().flatten();
    let devices = (fs::read_dir("/dev")?.flatten())
        .filter(|entry| entry.file_type().is_ok_and(|it| it.is_block_device()));
    for disk in filesystems.chain(devices) {
        link(&disk.path(), disk.file_name().into())?;
    }
    link(KUBEVIRT_STATE_PATH.as_ref(), STATE_VOLUME.into())?;
    super::run(Options {
        region: Region { index: 0, count: 1 },
        disks: Vec::new(),
        read_only: Vec::new(),
        fill: None,
        print: false,
    })
    .await
}

//! What a driver has put at a path.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use plugfest_contract::Device;
use plugfest_contract::layout::DISK_IMAGE;

use crate::history::{AtPath, Filesystem, Mount};
use crate::protocol::Target;

/// How far a new filesystem is searched for a file.
const DEEPEST: usize = 3;
const MOST_ENTRIES: usize = 64;

pub fn look_at(path: &Path) -> Target {
    // The mount table has no links in its paths, and no spaces.
    let path = &fs::canonicalize(path).unwrap_or(path.to_owned());
    let listed = &PathBuf::from(path.to_string_lossy().replace(' ', "\\040"));
    let table = fs::read("/proc/self/mountinfo").ok();
    let table = table.as_deref().map(String::from_utf8_lossy);
    let mut points = table
        .iter()
        .flat_map(|it| it.lines())
        .filter_map(|line| line.split(' ').nth(4));
    let mount_point = points.rfind(|it| Path::new(it).starts_with(listed));
    let mount_point = mount_point.map(|it| it.replace("\\040", " "));
    let at_path = table.is_some().then(|| match fs::metadata(path) {
        _ if mount_point.is_some() => AtPath::Mount,
        Ok(it) if it.file_type().is_block_device() => AtPath::Device,
        Ok(_) => AtPath::Plain,
        Err(_) => AtPath::Nothing,
    });
    let mounted = table.and_then(|it| mounted_at(&it, listed));
    let flag =
        fs::metadata(path).map(|it| format!("/sys/dev/block/{}/ro", Device::from_raw(it.rdev())));
    let is_device_read_only = flag.and_then(fs::read).is_ok_and(|it| it.starts_with(b"1"));
    let filesystem = mounted.filter(|_| path.is_dir()).map(|it| Filesystem {
        bytes: rustix::fs::statvfs(path).map_or(0, |it| it.f_blocks.saturating_mul(it.f_frsize)),
        file: a_file(path, Path::new(""), DEEPEST).map(|it| it.display().to_string()),
        ..it
    });
    Target {
        at_path,
        filesystem,
        mount_point,
        inode: fs::metadata(path).ok().map(|it| (it.dev(), it.ino())),
        is_device_read_only,
    }
}

/// Nothing unless a block device is there.
pub fn size_of_device(path: &Path) -> Option<u64> {
    const SECTOR: u64 = 512;
    let node = fs::metadata(path)
        .ok()
        .filter(|it| it.file_type().is_block_device())?;
    let sectors = fs::read_to_string(format!(
        "/sys/dev/block/{}/size",
        Device::from_raw(node.rdev())
    ));
    Some(sectors.ok()?.trim().parse::<u64>().ok()? * SECTOR)
}

/// The last mount at a path hides the others.
fn mounted_at(table: &str, path: &Path) -> Option<Filesystem> {
    let found = crate::system::mounts_in(table).rfind(|it| Path::new(it.point) == path)?;
    Some(Filesystem {
        mount: Mount::new(found.fs_type, found.options.into_iter(), false),
        is_a_part: found.root != "/",
        ..Default::default()
    })
}

/// Filesystems keep their own files at the top, under these names or hidden. So does the probe, which
/// can make the disk image before the driver has answered. The guest checks that the image is blank.
fn a_file(root: &Path, folder: &Path, depth: usize) -> Option<PathBuf> {
    const OWN: [&str; 4] = ["lost+found", "aquota.user", "aquota.group", DISK_IMAGE];
    let entries = fs::read_dir(root.join(folder)).ok()?.flatten();
    entries.take(MOST_ENTRIES).find_map(|entry| {
        let (name, path) = (entry.file_name(), folder.join(entry.file_name()));
        let is_own = OWN.iter().any(|it| name == *it) || name.as_encoded_bytes().starts_with(b".");
        match entry.file_type().ok()?.is_dir() {
            _ if is_own && depth == DEEPEST => None,
            true => a_file(root, &path, depth.checked_sub(1)?),
            false => (entry.metadata().ok())
                .filter(|it| it.is_file() && it.len() > 0)
                .map(|_| path),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_top_mount_counts_with_its_own_options_and_those_of_its_filesystem() {
        let table = "30 1 7:0 / /t rw - xfs /dev/loop0 rw\n\
                     31 30 7:1 /a /t ro,noexec shared:4 - ext4 /dev/loop1 rw,sync,password=x\n";
        let found = mounted_at(table, "/t".as_ref()).unwrap();
        let expected = Mount::new("ext4", ["noexec", "sync"].into_iter(), true);
        assert_eq!((found.mount, found.is_a_part), (expected, true));
        assert_eq!(mounted_at(table, "/other".as_ref()), None);
    }

    #[rstest::rstest]
    #[case("lost+found/#12", false)]
    #[case(".snapshot/hourly/disk.img", false)]
    #[case("disk.img", false)]
    #[case("old/disk.img", true)]
    #[case("home/ann/.profile", true)]
    fn only_a_file_that_is_not_the_filesystem_s_own_is_found(
        #[case] file: &str,
        #[case] is_found: bool,
    ) {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("empty")).unwrap();
        fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
        fs::write(root.path().join("empty/marker"), "").unwrap();
        fs::write(root.path().join(file), "data").unwrap();
        let found = a_file(root.path(), "".as_ref(), DEEPEST);
        assert_eq!(found, is_found.then(|| file.into()));
    }
}

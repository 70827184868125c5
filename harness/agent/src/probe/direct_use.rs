//! What a `contract` step does with a volume that it has had published, in the place of a pod.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use plugfest_contract::Outcome;
use plugfest_contract::block::{BLOCK, Region};
use plugfest_contract::layout::DISK_IMAGE;
use plugfest_reference::guest::{Disk, DiskSpec, Usage};
use rustix::fs::FallocateFlags;
use rustix::io::Errno;
use sha2::{Digest, Sha256};

use super::inspect::unless_gone;
use crate::protocol::{DiskUse, Strings};

const SMALL_FILESYSTEM: usize = 8 << 20;
const FILLER: &str = "filler";
/// A driver that tidies a filesystem up would take these for rubbish.
const FILES: [&str; 3] = [".hidden", "folder/deep/file", "left-over.tmp"];

/// Others need not store a file's mode and owner, or overwrite a block when they are full.
fn is_ext_or_xfs(path: &Path) -> io::Result<bool> {
    Ok(matches!(
        rustix::fs::statfs(path)?.f_type,
        0xef53 | 0x5846_5342
    ))
}

pub(super) fn use_disk(path: &Path, identity: String) -> Result<DiskUse, String> {
    let in_words = |error: io::Error| format!("its I/O failed: {error}");
    let found = remove_filler(path)
        .and_then(|()| traits(path))
        .map_err(in_words)?;
    let (name, region) = (String::new(), Region { index: 0, count: 1 });
    let spec = DiskSpec {
        name,
        path: path.to_owned(),
        identity,
    };
    let mut disk = Disk::new(spec, region, Usage::default());
    let outcome = match disk.reopen() {
        Ok(_) => disk.write(),
        failed => failed,
    };
    let sequence = match outcome {
        Ok(Outcome::Wrote { sequence, .. }) => sequence,
        Err(Outcome::Failed { error, .. }) => return Err(format!("its I/O failed: {error}")),
        _ => return Err("its data was damaged, or another disk's".to_owned()),
    };
    let left = write_files(path, sequence)
        .and_then(|()| traits(path))
        .map_err(in_words)?;
    Ok(DiskUse {
        sequence,
        found,
        left,
    })
}

fn remove_filler(path: &Path) -> io::Result<()> {
    match path.is_dir() {
        true => unless_gone(fs::remove_file(path.join(FILLER))).map(drop),
        false => Ok(()),
    }
}

/// They are not synced: a clean unmount must store them all the same.
fn write_files(path: &Path, sequence: u64) -> io::Result<()> {
    for file in FILES
        .map(|it| path.join(it))
        .iter()
        .filter(|_| path.is_dir())
    {
        file.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut options = File::options();
        let options = options.write(true).create(true).truncate(true).mode(0o640);
        write!(options.open(file)?, "{sequence}")?;
    }
    Ok(())
}

fn traits(path: &Path) -> io::Result<Strings> {
    if !path.is_dir() {
        let mut device = File::open(path)?;
        let (sector, size) = (
            rustix::fs::ioctl_blksszget(&device)?,
            device.seek(SeekFrom::End(0))?,
        );
        let traits = [("sector size", sector.into()), ("size", size)];
        return Ok(traits
            .map(|(name, it)| (name.to_owned(), it.to_string()))
            .into());
    }
    let has_modes = is_ext_or_xfs(path)?;
    let mut traits = Strings::new();
    for name in FILES {
        if let Some(content) = unless_gone(fs::read(path.join(name)))? {
            let it = path.join(name).metadata()?;
            let owner = format!("{:o} of {}:{}", it.mode() & 0o7777, it.uid(), it.gid());
            traits.extend(has_modes.then(|| (format!("mode of {name}"), owner)));
            let content = content[..content.len().min(20)].escape_ascii().to_string();
            traits.insert(format!("file {name}"), content);
        }
    }
    Ok(traits)
}

/// A filesystem that has more room than `most`, or cannot reserve space, stays as it is.
pub(super) fn fill_up(path: &Path, most: u64) -> io::Result<()> {
    let space = rustix::fs::statvfs(path)?;
    let (mut end, mut step) = (0, space.f_bfree.saturating_mul(space.f_frsize));
    if step > most || !is_ext_or_xfs(path)? {
        return Ok(());
    }
    let filler = File::create(path.join(FILLER))?;
    while step >= BLOCK as u64 && end <= most {
        match rustix::fs::fallocate(&filler, FallocateFlags::empty(), end, step) {
            Ok(()) => end += step,
            Err(Errno::NOSPC | Errno::DQUOT | Errno::OPNOTSUPP) => step /= 2,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

pub(super) fn make_filesystem(device: &Path) -> io::Result<Option<String>> {
    let size = format!("{}k", SMALL_FILESYSTEM >> 10);
    let mkfs = duct::cmd!("mkfs.ext4", "-qF", "-E", "nodiscard", device, size);
    let made = unless_gone(mkfs.stdin_null().stdout_null().run())?;
    made.map(|_| digest_filesystem(device)).transpose()
}

pub(super) fn digest_filesystem(device: &Path) -> io::Result<String> {
    let mut bytes = vec![0; SMALL_FILESYSTEM];
    File::open(device)?.read_exact_at(&mut bytes, 0)?;
    Ok(hex::encode(Sha256::digest(bytes)))
}

pub(super) fn hold_open(path: &Path) -> io::Result<File> {
    let disk: PathBuf = if path.is_dir() {
        path.join(DISK_IMAGE)
    } else {
        path.into()
    };
    File::options().read(true).write(true).open(disk)
}

/// It writes back what it has read.
pub(super) fn can_be_written(disk: &File) -> bool {
    let mut block = [0; BLOCK];
    let read = disk.read_exact_at(&mut block, 0);
    (read.and_then(|()| disk.write_all_at(&block, 0)))
        .and_then(|()| disk.sync_data())
        .is_ok()
}

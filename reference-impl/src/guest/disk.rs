//! I/O on one disk: verify, write, read back.
#![expect(
    clippy::result_large_err,
    reason = "a copy costs nothing beside the disk I/O of each step"
)]

use std::collections::BTreeMap;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use super::protocol::DiskSpec;
use plugfest_contract::Device;
use plugfest_contract::block::{self, BLOCK, Content, IMAGE_SIZE, RING, Region};
use plugfest_contract::layout::DISK_IMAGE;
use plugfest_contract::{Outcome, Ring};

/// Direct I/O needs aligned memory.
#[repr(align(4096))]
struct Aligned<T>(T);

/// A read that overlaps another guest's write can see half of it. Damage stays; that does not.
const READS_OF_A_TORN_BLOCK: usize = 3;

pub struct Disk {
    pub spec: DiskSpec,
    region: Region,
    /// Kept until its successor is open, which pins the device's number while the disk is gone.
    file: Option<File>,
    /// What this guest's region must hold; unknown before the first read.
    ring: Option<Ring>,
    /// A write that failed, and so may or may not be on the disk.
    in_doubt: Option<u64>,
}

/// Each step returns what it has to report, whether it worked or not.
type Step<T = Outcome> = Result<T, Outcome>;

impl Disk {
    pub fn new(spec: DiskSpec, region: Region) -> Self {
        Self {
            spec,
            region,
            file: None,
            ring: None,
            in_doubt: None,
        }
    }

    /// Device rules are checked only when a device is opened, so an old handle proves nothing.
    pub fn reopen(&mut self) -> Step {
        let file = open(&self.spec.path)?;
        let metadata = file.metadata()?;
        let device = Device::from_raw(match metadata.file_type().is_block_device() {
            true => metadata.rdev(),
            false => metadata.dev(),
        });
        let regions: BTreeMap<_, _> = (0..self.region.count)
            .map(|index| Ok((index, self.read_ring(&file, index)?)))
            .collect::<Step<_>>()?;
        self.accept(regions.get(&self.region.index).copied().unwrap_or_default())?;
        self.file = Some(file);
        Ok(Outcome::read(device, &regions))
    }

    /// Keeps what it knows of the disk.
    pub fn close(&mut self) {
        self.file = None;
    }

    pub fn write(&mut self) -> Step {
        self.write_with(|file, block, offset| {
            file.write_all_at(block, offset)?;
            file.sync_data()
        })
    }

    /// `put` stores a block at an offset, durably. It is then read back from this disk's own path.
    pub fn write_with(&mut self, put: impl FnOnce(&File, &[u8], u64) -> io::Result<()>) -> Step {
        let file = self.file.as_ref().ok_or(io::Error::other("not open"))?;
        let file = file.try_clone()?;
        let mut ring = self.accept(self.read_ring(&file, self.region.index)?)?;
        let sequence = ring.iter().max().map_or(1, |newest| newest + 1);
        let offset = offset(self.region.index, slot(sequence));
        let mut block = Aligned([0; BLOCK]);
        block::encode(&mut block.0, offset, &self.spec.identity, sequence);
        self.in_doubt = Some(sequence);
        put(&file, &block.0, offset)?;
        ring[slot(sequence)] = sequence;
        (self.ring, self.in_doubt) = (Some(ring), None);
        self.accept(self.read_ring(&file, self.region.index)?)?;
        let region = self.region.index;
        Ok(Outcome::Wrote { region, sequence })
    }

    fn accept(&mut self, found: Ring) -> Step<Ring> {
        let mut expected = self.ring.unwrap_or(found);
        if let Some(sequence) = self.in_doubt {
            expected[slot(sequence)] = found[slot(sequence)];
        }
        if found != expected {
            return Err(Outcome::Changed { expected, found });
        }
        (self.ring, self.in_doubt) = (Some(found), None);
        Ok(found)
    }

    fn read_ring(&self, file: &File, region: u32) -> Step<Ring> {
        let mut contents = read_contents(file, region)?;
        for _ in 1..READS_OF_A_TORN_BLOCK {
            if contents.contains(&Content::Corrupt) {
                contents = read_contents(file, region)?;
            }
        }
        let mut ring = Ring::default();
        for (slot, content) in ring.iter_mut().zip(contents) {
            if let Content::Written { identity, sequence } = content {
                if identity != block::clip(&self.spec.identity) {
                    return Err(Outcome::Foreign { found: identity });
                }
                *slot = sequence;
            }
        }
        Ok(ring)
    }
}

fn read_contents(file: &File, region: u32) -> io::Result<Vec<Content>> {
    let mut blocks = Aligned([[0; BLOCK]; RING]);
    file.read_exact_at(blocks.0.as_flattened_mut(), offset(region, 0))?;
    let decode = |(slot, bytes)| block::decode(bytes, offset(region, slot));
    Ok(blocks.0.iter().enumerate().map(decode).collect())
}

fn slot(sequence: u64) -> usize {
    (sequence % RING as u64) as usize
}

fn offset(region: u32, slot: usize) -> u64 {
    (u64::from(region) * RING as u64 + slot as u64) * BLOCK as u64
}

/// A directory is a filesystem volume, whose disk is the image in it.
fn open(path: &Path) -> io::Result<File> {
    let mut path = path.to_owned();
    let mut options = File::options();
    options.read(true).write(true);
    if path.is_dir() {
        path.push(DISK_IMAGE);
        prepare_image(&options.clone().create(true).open(&path)?)?;
    }
    // The page cache would answer for a disk that is gone. Some filesystems cannot go around it.
    match options.clone().custom_flags(libc::O_DIRECT).open(&path) {
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => options.open(&path),
        opened => opened,
    }
}

/// Gives a new disk image its size, and leaves an old one as it is.
pub fn prepare_image(image: &File) -> io::Result<()> {
    if image.metadata()?.len() < IMAGE_SIZE {
        image.set_permissions(Permissions::from_mode(0o660))?;
        image.set_len(IMAGE_SIZE)?;
        image.sync_all()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn disk(directory: &Path, identity: &str, index: u32) -> Disk {
        let spec = DiskSpec {
            name: "a".into(),
            path: directory.into(),
            identity: identity.into(),
        };
        Disk::new(spec, Region { index, count: 2 })
    }

    fn written_twice(directory: &Path) -> Disk {
        let mut disk = disk(directory, "one", 0);
        disk.reopen().unwrap();
        disk.write().unwrap();
        disk.write().unwrap();
        disk
    }

    #[test]
    fn a_later_guest_sees_an_earlier_one_s_writes() {
        let directory = tempfile::tempdir().unwrap();
        written_twice(directory.path());
        let Ok(Outcome::Read { regions, .. }) = disk(directory.path(), "one", 1).reopen() else {
            panic!("the disk was not read");
        };
        assert_eq!(regions, [(0, [0, 1, 2, 0, 0, 0, 0, 0])]);
    }

    #[test]
    fn another_disk_is_recognised() {
        let directory = tempfile::tempdir().unwrap();
        written_twice(directory.path());
        let found = "one".to_owned();
        let outcome = disk(directory.path(), "two", 1).reopen();
        assert_eq!(outcome, Err(Outcome::Foreign { found }));
    }

    #[test]
    fn a_lost_write_is_noticed_before_it_is_overwritten() {
        let directory = tempfile::tempdir().unwrap();
        let mut disk = written_twice(directory.path());
        let path = directory.path().join(DISK_IMAGE);
        let image = File::options().write(true).open(path).unwrap();
        image.write_all_at(b"damage", offset(0, 1) + 100).unwrap();
        let expected = [0, 1, 2, 0, 0, 0, 0, 0];
        let found = [0, 0, 2, 0, 0, 0, 0, 0];
        assert_eq!(disk.write(), Err(Outcome::Changed { expected, found }));
    }
}

//! A disk that is open: a block device, or the image on a filesystem volume.

use std::fs::{File, Permissions};
use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use plugfest_contract::block::{BLOCK, IMAGE_SIZE};
use plugfest_contract::layout::DISK_IMAGE;
use plugfest_contract::{Device, LARGEST_FILL};

const MIB: u64 = 1 << 20;

/// Memory that is aligned as direct I/O needs it.
pub struct Blocks {
    memory: Vec<u8>,
    aligned: Range<usize>,
}

impl Blocks {
    pub fn new(blocks: &Range<u64>) -> Self {
        let length = (blocks.end - blocks.start) as usize * BLOCK;
        let memory = vec![0; length + BLOCK];
        let start = memory.as_ptr().align_offset(BLOCK);
        let aligned = start..start + length;
        Self { memory, aligned }
    }
}

impl std::ops::Deref for Blocks {
    type Target = [[u8; BLOCK]];

    fn deref(&self) -> &Self::Target {
        self.memory[self.aligned.clone()].as_chunks().0
    }
}

impl std::ops::DerefMut for Blocks {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.memory[self.aligned.clone()].as_chunks_mut().0
    }
}

pub fn offset(block: u64) -> u64 {
    block * BLOCK as u64
}

pub struct Medium {
    pub file: File,
    /// The block device, or the device of the image's filesystem.
    pub device: Device,
    pub is_block: bool,
    pub bytes: u64,
}

impl Medium {
    /// A directory is a filesystem volume. A new image there takes up most of `fill`, if that is given.
    pub fn open(path: &Path, for_writing: bool, fill: Option<u64>) -> io::Result<Self> {
        let mut path = path.to_owned();
        let mut options = File::options();
        options.read(true).write(for_writing);
        if path.metadata()?.is_dir() {
            path.push(DISK_IMAGE);
            if for_writing {
                size_image(&options.clone().create(true).open(&path)?, fill)?;
            }
        }
        // The page cache would answer for a disk that is gone. Some filesystems cannot go around it.
        let mut file = match options.clone().custom_flags(libc::O_DIRECT).open(&path) {
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => options.open(&path),
            opened => opened,
        }?;
        let metadata = file.metadata()?;
        let is_block = metadata.file_type().is_block_device();
        Ok(Self {
            device: Device::from_raw(if is_block {
                metadata.rdev()
            } else {
                metadata.dev()
            }),
            bytes: file.seek(SeekFrom::End(0))?,
            is_block,
            file,
        })
    }

    pub fn read(&self, blocks: &Range<u64>) -> io::Result<Blocks> {
        let mut read = Blocks::new(blocks);
        (self.file).read_exact_at(read.as_flattened_mut(), offset(blocks.start))?;
        Ok(read)
    }
}

/// Who may open a disk, in words, for a guest that may not.
pub fn ownership(path: &Path) -> String {
    let describe = |path: &Path| {
        let it = path.metadata().ok()?;
        let (user, group, mode) = (it.uid(), it.gid(), it.mode() & 0o7777);
        Some(format!(
            "{} has the owner {user}:{group} and the mode {mode:04o}",
            path.display()
        ))
    };
    let image = path.join(DISK_IMAGE);
    let mut found = Vec::from_iter([path, &image].into_iter().filter_map(describe));
    if found.is_empty() {
        found.push(
            "and may not even see the disk's owner, as on a FUSE mount without allow_other".into(),
        );
    }
    let (user, group) = (
        rustix::process::geteuid().as_raw(),
        rustix::process::getegid().as_raw(),
    );
    Vec::from_iter(
        [format!("the guest is {user}:{group}")]
            .into_iter()
            .chain(found),
    )
    .join(", ")
}

/// Gives a new disk image its size. An old one stays as it is, even if it was cut short.
pub fn prepare_image(image: &File) -> io::Result<()> {
    size_image(image, None)
}

fn size_image(image: &File, fill: Option<u64>) -> io::Result<()> {
    if image.metadata()?.len() > 0 {
        return Ok(());
    }
    let space = rustix::fs::fstatvfs(image)?;
    let free = Some(space.f_bavail.saturating_mul(space.f_frsize)).filter(|it| *it > 0);
    // The filesystem needs some of the volume, and some of what is free to find the image's blocks.
    let filled = |volume: u64| (volume / 4 * 3).min(free.map_or(u64::MAX, |it| it / 10 * 9));
    let size = fill.map_or(IMAGE_SIZE, filled).clamp(MIB, LARGEST_FILL);
    image.set_permissions(Permissions::from_mode(0o660))?;
    image.set_len(size / MIB * MIB)?;
    image.sync_all()
}

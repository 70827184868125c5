//! A directory inside a pod's. The pod can write there and the mounter is root, so nothing here
//! follows a symbolic link.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{
    AtFlags, FileType, Gid, Mode, OFlags, ResolveFlags, StatxAttributes, StatxFlags, Uid, chownat,
    mknodat, openat2, statx, unlinkat,
};
use rustix::io::Errno;
use rustix::mount::{UnmountFlags, mount_bind, unmount};

use super::gone::unless_gone;
use plugfest_contract::Device;
use plugfest_contract::layout::QEMU;

/// Whoever looks at a mount, as kubelet does to measure an emptyDir, makes it busy for an instant.
const UNMOUNT_TRIES: u32 = 5;
const BETWEEN_UNMOUNTS: Duration = Duration::from_millis(20);
const NOFOLLOW: AtFlags = AtFlags::SYMLINK_NOFOLLOW;

pub(super) struct PodDir(OwnedFd);

/// Tells one disk from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Backing {
    Block(Device),
    Image { filesystem: Device, inode: u64 },
}

pub(super) struct Found {
    /// Nothing for what is neither a block device nor a mounted file.
    pub backing: Option<Backing>,
    pub is_guests: bool,
}

impl PodDir {
    /// `pods` is kubelet's own directory, and may be a link.
    pub fn open(pods: &Path, relative: &Path) -> io::Result<Option<Self>> {
        let pods = Self(File::open(pods)?.into());
        let directory = pods.open_inside(relative, OFlags::DIRECTORY, Mode::empty());
        Ok(unless_gone(directory)?.map(Self))
    }

    fn open_inside(&self, path: &Path, flags: OFlags, mode: Mode) -> io::Result<OwnedFd> {
        let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH;
        let flags = flags | OFlags::CLOEXEC;
        Ok(openat2(&self.0, path, flags, mode, resolve)?)
    }

    pub fn names(&self) -> io::Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        (fs::read_dir(by_descriptor(&self.0))?.map(|entry| entry.map(name))).collect()
    }

    pub fn is_mount(&self) -> io::Result<bool> {
        let stat = statx(&self.0, "", AtFlags::EMPTY_PATH, StatxFlags::empty())?;
        Ok(stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
    }

    pub fn find(&self, name: &str) -> io::Result<Option<Found>> {
        let stat = statx(&self.0, name, NOFOLLOW, StatxFlags::BASIC_STATS);
        Ok(unless_gone(stat.map_err(io::Error::from))?.map(|stat| {
            let is_mount = stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT);
            let backing = match FileType::from_raw_mode(stat.stx_mode.into()) {
                FileType::BlockDevice => Some(Backing::Block(Device(
                    stat.stx_rdev_major,
                    stat.stx_rdev_minor,
                ))),
                FileType::RegularFile if is_mount => Some(Backing::Image {
                    filesystem: Device(stat.stx_dev_major, stat.stx_dev_minor),
                    inode: stat.stx_ino,
                }),
                _ => None,
            };
            let is_guests = is_open_to_the_guest(stat.stx_uid, stat.stx_gid, stat.stx_mode.into());
            Found { backing, is_guests }
        }))
    }

    pub fn connect(&self, socket: &str) -> io::Result<UnixStream> {
        let socket = self.open_inside(socket.as_ref(), OFlags::PATH, Mode::empty())?;
        UnixStream::connect(by_descriptor(&socket))
    }

    /// Opens a regular file, and creates it if it is absent.
    pub fn create(&self, name: &str) -> io::Result<File> {
        let flags = OFlags::CREATE | OFlags::RDWR | OFlags::NONBLOCK;
        let file = File::from(self.open_inside(name.as_ref(), flags, Mode::RUSR | Mode::WUSR)?);
        match file.metadata()?.is_file() {
            true => Ok(file),
            false => Err(io::Error::other(format!("{name} is not a regular file"))),
        }
    }

    pub fn make_node(&self, name: &str, device: Device) -> io::Result<()> {
        let (kind, mode) = (FileType::BlockDevice, Mode::RUSR | Mode::WUSR);
        Ok(mknodat(&self.0, name, kind, mode, device.raw())?)
    }

    pub fn bind(&self, image: &File, name: &str) -> io::Result<()> {
        let placeholder = self.create(name)?;
        Ok(mount_bind(
            by_descriptor(image),
            by_descriptor(&placeholder),
        )?)
    }

    /// A network or FUSE filesystem may refuse the change, or accept it and change nothing.
    pub fn give_to_guest(&self, name: &str) -> io::Result<()> {
        let (user, group) = (Some(Uid::from_raw(QEMU)), Some(Gid::from_raw(QEMU)));
        let changed = chownat(&self.0, name, user, group, NOFOLLOW);
        let stat = statx(&self.0, name, NOFOLLOW, StatxFlags::BASIC_STATS)?;
        let (user, group, mode) = (
            stat.stx_uid,
            stat.stx_gid,
            u32::from(stat.stx_mode) & 0o7777,
        );
        if is_open_to_the_guest(user, group, mode) {
            return Ok(());
        }
        let chown = changed.map_or_else(|it| format!("failed ({it})"), |()| "succeeded".to_owned());
        let why = format!(
            "the guest, which is {QEMU}:{QEMU}, may not open {name}: after a chown that {chown}, its volume gives it the owner {user}:{group} and the mode {mode:04o}"
        );
        Err(io::Error::new(io::ErrorKind::PermissionDenied, why))
    }

    /// A lazy unmount succeeds while the filesystem is still in use, so it proves no release.
    pub fn unmount(&self, name: &str, lazily: bool) -> io::Result<()> {
        let mut flags = UnmountFlags::NOFOLLOW;
        flags.set(UnmountFlags::DETACH, lazily);
        let path = by_descriptor(&self.0).join(name);
        let mut tries = 1;
        loop {
            match unmount(&path, flags) {
                Err(Errno::BUSY) if tries < UNMOUNT_TRIES => std::thread::sleep(BETWEEN_UNMOUNTS),
                // Nothing is mounted there.
                Ok(()) | Err(Errno::INVAL) => return Ok(()),
                Err(error) => return Err(error.into()),
            }
            tries += 1;
        }
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        Ok(unlinkat(&self.0, name, AtFlags::empty())?)
    }
}

/// A disk that is the guest's own may be read-only on purpose.
fn is_open_to_the_guest(user: u32, group: u32, mode: u32) -> bool {
    let read_and_write = if group == QEMU { 0o060 } else { 0o006 };
    user == QEMU || mode & read_and_write == read_and_write
}

/// A path that names exactly what was opened, for calls that take no descriptor.
fn by_descriptor(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[rstest::rstest]
    #[case(QEMU, 0, 0o600, true)]
    #[case(0, QEMU, 0o660, true)]
    #[case(0, 0, 0o666, true)]
    #[case(0, 0, 0o664, false)]
    #[case(0, QEMU, 0o646, false)]
    fn a_disk_that_keeps_another_owner_serves_if_its_mode_lets_the_guest_in(
        #[case] user: u32,
        #[case] group: u32,
        #[case] mode: u32,
        #[case] is_open: bool,
    ) {
        assert_eq!(is_open_to_the_guest(user, group, mode), is_open);
    }

    #[test]
    fn a_link_in_a_pod_s_directory_is_never_followed() {
        let pods = tempfile::tempdir().unwrap();
        let (pod, outside) = (pods.path().join("pod"), pods.path().join("outside"));
        fs::create_dir(&pod).unwrap();
        fs::create_dir(&outside).unwrap();
        symlink(&outside, pod.join("directory")).unwrap();
        symlink(outside.join("file"), pod.join("a.img")).unwrap();

        assert!(PodDir::open(pods.path(), "pod/directory".as_ref()).is_err());
        let pod = PodDir::open(pods.path(), "pod".as_ref()).unwrap().unwrap();
        assert!(pod.create("a.img").is_err());
        assert!(pod.create("../outside/file").is_err());
        assert_eq!(pod.find("a.img").unwrap().unwrap().backing, None);
        assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
    }
}

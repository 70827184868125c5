//! Which loop devices are a cluster's own.
//!
//! They belong to the kernel and outlive the nodes, and neither a file's path nor its inode says who
//! attached it. The mount through which it was opened does, but only until its container ends. So each
//! new device is looked at as it appears, and the cluster's own are written down.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use plugfest_fixtures::loops::{self, Attachment, Loop};
use rustix::fs::{Mode, OFlags, fstat, fstatfs, openat};
use rustix::net::{self, AddressFamily, RecvFlags, SocketFlags, SocketType, netlink, sockopt};
use rustix::thread::UnshareFlags;
use serde::{Deserialize, Serialize};

use crate::error::{Doing, Result};
use crate::system::{by_descriptor, unshare};

/// For where the kernel's announcements do not reach us.
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);
/// A mount of one of these is a filesystem of its own, unlike a folder of the machine's disk.
const OWN_TYPES: [i64; 3] = [
    libc::TMPFS_MAGIC,
    libc::OVERLAYFS_SUPER_MAGIC,
    libc::FUSE_SUPER_MAGIC,
];

/// The record of a cluster's devices.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Devices {
    /// All the numbers start again with the machine.
    boot: String,
    attachments: Vec<Attachment>,
}

impl Devices {
    /// There is none until a device was seen.
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_with(path, "/proc".as_ref())
    }

    /// `proc` must show the kernel's own boot id.
    pub fn read_with(path: &Path, proc: &Path) -> Result<Self> {
        let doing = format!("read {}", path.display());
        let boot = fs::read_to_string(proc.join("sys/kernel/random/boot_id")).doing(&doing)?;
        let recorded = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Self::default(),
            bytes => serde_json::from_slice(&bytes.doing(&doing)?).doing(&doing)?,
        };
        let attachments = match recorded.boot == boot {
            true => recorded.attachments,
            false => Vec::new(),
        };
        Ok(Self { boot, attachments })
    }

    /// Those that are in use go with their last user.
    pub fn release(&self) -> Result {
        (self.attachments.iter().try_for_each(loops::release)).doing("detach the loop devices")
    }

    /// Returns those that are still in use.
    pub fn detach(&self) -> Result<Vec<Loop>> {
        loops::detach(|it| self.attachments.contains(it)).doing("detach the loop devices")
    }
}

/// What tells one node's files from everyone else's.
pub struct Node {
    /// Its own `/proc`, which has the processes of the node and its pods and no others.
    processes: File,
    /// Its root, which on `local` is the machine's filesystem.
    root: File,
    /// While one of these is open, its number cannot go to another filesystem.
    filesystems: Vec<File>,
    /// See [`Watcher::hold_mounts`].
    held: Vec<(OwnedFd, OwnedFd)>,
}

impl Node {
    /// The node must have made its mounts. `own` are those that it shares with no one outside the cluster.
    pub fn at(root: &Path, own: &[&Path]) -> io::Result<Self> {
        let open = |path: &Path| File::open(root.join(path.strip_prefix("/").unwrap_or(path)));
        let filesystems = own.iter().map(|it| open(it));
        let mut filesystems = filesystems.collect::<io::Result<Vec<_>>>()?;
        filesystems.retain(|it| has_a_type_of_its_own(it));
        Ok(Self {
            processes: open(Path::new("proc"))?,
            root: File::open(root)?,
            filesystems,
            held: Vec::new(),
        })
    }

    /// The mount namespace and the root of each process, opened one at a time.
    fn views(&self) -> impl Iterator<Item = (OwnedFd, OwnedFd)> {
        let entries = fs::read_dir(by_descriptor(&self.processes));
        let names = entries.into_iter().flatten().flatten();
        let names = names.map(|it| PathBuf::from(it.file_name()));
        let is_a_process = |name: &PathBuf| name.as_os_str().as_bytes()[0].is_ascii_digit();
        let pids: Vec<_> = names.filter(is_a_process).collect();
        let open = |path: PathBuf| {
            let flags = OFlags::PATH | OFlags::CLOEXEC;
            openat(&self.processes, path, flags, Mode::empty()).ok()
        };
        (pids.into_iter()).filter_map(move |it| open(it.join("ns/mnt")).zip(open(it.join("root"))))
    }

    fn owns(&self, attachment: &Attachment, shown: &BackingPath) -> bool {
        let device_of = |folder: &File| folder.metadata().map(|it| it.dev()).ok();
        let filesystem = Some(attachment.filesystem);
        if (self.filesystems.iter()).any(|it| device_of(it) == filesystem) {
            return true;
        }
        let is_in_a_container = |root: &OwnedFd| {
            fstat(root).map(|it| it.st_dev).ok() == filesystem
                && device_of(&self.root).is_some_and(|it| Some(it) != filesystem)
                && has_a_type_of_its_own(root)
        };
        let owns = |root: &OwnedFd| is_in_a_container(root) || shown.was_opened_under(root);
        let mut living = self.views();
        // On a thread of its own, since it changes its root.
        let looked = std::thread::scope(|scope| {
            let look = scope.spawn(|| {
                unshare(UnshareFlags::FS).is_ok()
                    && (self.held.iter().any(|it| owns(&it.1)) || living.any(|it| owns(&it.1)))
            });
            look.join()
        });
        // The path also gets shorter when someone else's container ends.
        looked.unwrap_or(false) && read_path(&shown.attribute).as_ref() == Some(&shown.path)
    }
}

fn has_a_type_of_its_own(folder: impl AsFd) -> bool {
    fstatfs(folder).is_ok_and(|it| OWN_TYPES.contains(&it.f_type))
}

fn read_path(attribute: &File) -> Option<Vec<u8>> {
    let mut path = vec![0; libc::PATH_MAX as usize];
    let length = attribute.read_at(&mut path, 0).ok()?;
    path.truncate(length);
    Some(path)
}

/// The path that the kernel shows for a device's file, even a deleted one.
struct BackingPath {
    attribute: File,
    path: Vec<u8>,
}

impl BackingPath {
    fn of(device: &Loop) -> Option<Self> {
        let attribute = File::open(format!("/sys/block/{}/loop/backing_file", device.0)).ok()?;
        let path = read_path(&attribute)?;
        Some(Self { attribute, path })
    }

    /// The kernel builds the path from the file up, and stops at the reader's root. So with the path's
    /// first folder as our root, it gets shorter only if the file was opened through this very mount.
    /// The same folder in another namespace does not stop it.
    fn was_opened_under(&self, root: &OwnedFd) -> bool {
        let path = self.path.strip_prefix(b"/").unwrap_or_default();
        let Some(end) = path.iter().position(|it| *it == b'/') else {
            return false;
        };
        let (first, rest) = path.split_at(end);
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        openat(root, first, flags, Mode::empty())
            .and_then(rustix::process::fchdir)
            .and_then(|()| rustix::process::chroot("."))
            .is_ok_and(|()| read_path(&self.attribute).as_deref() == Some(rest))
    }
}

/// What `/sys` has of a device: its name, its sequence number and its file's path.
type Listing = (Loop, Option<String>, String);

pub struct Watcher {
    pub nodes: Vec<Node>,
    pub devices: Devices,
    saved: Devices,
    /// Each device that was looked at, so that it is opened only once.
    seen: Vec<(Listing, Attachment)>,
}

impl Watcher {
    pub fn new(devices: Devices) -> Self {
        Self {
            nodes: Vec::new(),
            saved: devices.clone(),
            devices,
            seen: Vec::new(),
        }
    }

    /// Keeps the nodes' mounts beyond their processes, for a last look when nothing can attach any more.
    pub fn hold_mounts(&mut self) {
        for node in &mut self.nodes {
            node.held = node.views().collect();
        }
    }

    /// Calls `save` if the record has changed since that last worked.
    pub fn look(&mut self, save: impl FnOnce(&Devices) -> Result) -> Result {
        let mut seen = Vec::new();
        for (device, path) in loops::attached().doing("list the loop devices")? {
            let key = (device.clone(), device.sequence(), path);
            if let Some(earlier) = self.seen.iter().find(|(it, _)| *it == key) {
                seen.push(earlier.clone());
            } else if let Some(shown) = BackingPath::of(&device)
                && let Ok(attachment) = device.attachment()
            {
                if !self.devices.attachments.contains(&attachment)
                    && self.nodes.iter().any(|it| it.owns(&attachment, &shown))
                {
                    self.devices.attachments.push(attachment.clone());
                }
                seen.push((key, attachment));
            }
        }
        (self.devices.attachments).retain(|own| seen.iter().any(|(_, it)| it == own));
        self.seen = seen;
        if self.devices != self.saved {
            save(&self.devices)?;
            self.saved = self.devices.clone();
        }
        Ok(())
    }
}

/// The kernel's announcements of changes to devices.
pub struct Uevents(OwnedFd);

impl Uevents {
    pub fn open() -> Result<Self> {
        let open = || {
            let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::KOBJECT_UEVENT));
            let socket =
                net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol)?;
            net::bind(&socket, &netlink::SocketAddrNetlink::new(0, 1))?;
            sockopt::set_socket_timeout(&socket, sockopt::Timeout::Recv, Some(BETWEEN_LOOKS))?;
            rustix::io::Result::Ok(Self(socket))
        };
        open().doing("listen for new loop devices")
    }

    /// Returns when it is time for another look.
    pub fn wait(&self) {
        let mut flags = RecvFlags::empty();
        while net::recv(&self.0, &mut [0; 1], flags).is_ok() {
            flags = RecvFlags::DONTWAIT;
        }
    }
}

//! What a node holds of one trial's: mounts, loop devices, disks in launchers and device rules.

use std::fs::{self, DirEntry};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use plugfest_contract::Device;
use plugfest_contract::layout::{HOTPLUG_VOLUME, IMAGE_SUFFIX, empty_dir};
use plugfest_fixtures::loops;
use plugfest_reference::device_rules::Cgroup;

use crate::history::NodeResource;

pub fn inspect(
    pods: &Path,
    marks: &[String],
    launchers: &[String],
) -> io::Result<Vec<NodeResource>> {
    let is_marked = |path: &str| marks.iter().any(|mark| path.contains(mark));
    let mut mounts = crate::system::mount_points()?;
    mounts.retain(|path| is_marked(path));
    let paths = mounts.iter().cloned();
    let mut resources = Vec::from_iter(paths.map(|path| NodeResource::Mount { path }));
    let devices = loops::attached()?.into_iter().filter(|it| is_marked(&it.1));
    resources.extend(devices.map(|(device, backing)| NodeResource::Loop {
        name: device.0,
        backing,
    }));
    for pod in launchers {
        for entry in entries(&pods.join(empty_dir(pod, HOTPLUG_VOLUME)))? {
            resources.extend(unless_gone(target(pod, &entry, &mounts))?.flatten());
        }
        for cgroup in containers_of(pod, &Cgroup::root())? {
            let allowed = match unless_gone(cgroup.allowed()) {
                // The kernel hides the filter, so our mounter cannot have added a rule to it.
                Err(error) if error.kind() == io::ErrorKind::Unsupported => continue,
                allowed => allowed?.unwrap_or_default(),
            };
            resources.extend(allowed.into_iter().map(|device| NodeResource::Rule {
                pod: pod.clone(),
                device,
            }));
        }
    }
    Ok(resources)
}

/// An image is found in the mount table: to look at it would make it busy, and fail its unmount.
fn target(pod: &str, entry: &DirEntry, mounts: &[String]) -> io::Result<Option<NodeResource>> {
    let file = entry.file_name().to_string_lossy().into_owned();
    let (name, device) = match file.strip_suffix(IMAGE_SUFFIX) {
        Some(name) if mounts.iter().any(|mount| Path::new(mount) == entry.path()) => (name, None),
        None if entry.file_type()?.is_block_device() => {
            (&*file, Some(Device::from_raw(entry.metadata()?.rdev())))
        }
        _ => return Ok(None),
    };
    let (pod, name) = (pod.to_owned(), name.to_owned());
    Ok(Some(NodeResource::Target { pod, name, device }))
}

/// Under either cgroup driver, every level above a pod's has one of a few words in its name.
pub(super) fn containers_of(pod: &str, parent: &Cgroup) -> io::Result<Vec<Cgroup>> {
    let (levels, mut containers) = (["kube", "burstable", "besteffort"], Vec::new());
    for name in directories(parent.path())? {
        let child = parent.child(&name);
        let name = name.to_string_lossy().replace('_', "-");
        if name.contains(pod) {
            containers.extend(directories(child.path())?.iter().map(|it| child.child(it)));
        } else if levels.iter().any(|it| name.contains(it)) {
            containers.extend(containers_of(pod, &child)?);
        }
    }
    Ok(containers)
}

fn directories(parent: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries = entries(parent)?;
    entries.retain(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
    Ok(entries.iter().map(|it| it.file_name().into()).collect())
}

fn entries(directory: &Path) -> io::Result<Vec<DirEntry>> {
    Ok(unless_gone(fs::read_dir(directory).and_then(Iterator::collect))?.unwrap_or_default())
}

/// A cgroup that is being removed says "no such device".
pub fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    let no_device = Some(rustix::io::Errno::NODEV.raw_os_error());
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) if error.raw_os_error() == no_device => Ok(None),
        result => result.map(Some),
    }
}

//! Which block devices a cgroup may open, on cgroup v1 and v2.

mod bpf;
mod program;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use plugfest_contract::Device;

const CGROUPS: &str = "/sys/fs/cgroup";

/// A cgroup's directory, in the hierarchy that controls devices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cgroup {
    V1(PathBuf),
    V2(PathBuf),
}

impl Cgroup {
    pub fn root() -> Self {
        let devices = Path::new(CGROUPS).join("devices");
        match devices.join("devices.list").exists() {
            true => Self::V1(devices),
            false => Self::V2(CGROUPS.into()),
        }
    }

    pub fn of_process(pid: i32) -> io::Result<Self> {
        let root = Self::root();
        let controller = match root {
            Self::V1(_) => "devices",
            Self::V2(_) => "",
        };
        let memberships = fs::read_to_string(format!("/proc/{pid}/cgroup"))?;
        let path = memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            (controllers.split(',').any(|it| it == controller)).then_some(path)
        });
        let path = path.ok_or_else(|| io::Error::other("no cgroup controls its devices"))?;
        // A process that is exiting is shown in the root, whose rules are not ours to change.
        match path.trim_start_matches('/') {
            "" => Err(io::ErrorKind::NotFound.into()),
            path => Ok(root.child(Path::new(path))),
        }
    }

    pub fn child(&self, path: &Path) -> Self {
        match self {
            Self::V1(parent) => Self::V1(parent.join(path)),
            Self::V2(parent) => Self::V2(parent.join(path)),
        }
    }

    pub fn path(&self) -> &Path {
        let (Self::V1(path) | Self::V2(path)) = self;
        path
    }

    /// The block devices that have a rule of their own. On v2, only those that
    /// [`set`](Self::set) added can be told from the rest.
    pub fn allowed(&self) -> io::Result<BTreeSet<Device>> {
        match self {
            Self::V1(path) => {
                let rules = fs::read_to_string(path.join("devices.list"))?;
                let device = |rule: &str| match rule.split(' ').collect::<Vec<_>>()[..] {
                    ["b", numbers, access] if access.contains('w') => Device::parse(numbers),
                    _ => None,
                };
                Ok(rules.lines().filter_map(device).collect())
            }
            Self::V2(path) => {
                let filters = filters_over(path)?;
                let each = filters
                    .iter()
                    .map(|(_, it)| program::split(&it.instructions).0);
                Ok(each.reduce(|all, one| &all & &one).unwrap_or_default())
            }
        }
    }

    /// Reads the rules once. A cgroup with no filter may open every device.
    pub fn allows(&self) -> io::Result<impl Fn(Device) -> bool + use<>> {
        let each = match self {
            Self::V1(_) => vec![self.allowed()?],
            Self::V2(path) => (filters_over(path)?.iter())
                .map(|(_, it)| program::split(&it.instructions).0)
                .collect(),
        };
        Ok(move |device| each.iter().all(|it| it.contains(&device)))
    }

    /// Adds or removes the rule for one block device, and leaves every other rule as it is.
    pub fn set(&self, device: Device, allowed: bool) -> io::Result<()> {
        match self {
            Self::V1(path) => {
                let file = if allowed {
                    "devices.allow"
                } else {
                    "devices.deny"
                };
                fs::write(path.join(file), format!("b {device} rwm"))
            }
            Self::V2(path) => {
                // Every filter must agree, and there are two where systemd manages the cgroup.
                for (cgroup, filter) in filters_over(path)? {
                    let (mut devices, original) = program::split(&filter.instructions);
                    let changed = match allowed {
                        true => devices.insert(device),
                        false => devices.remove(&device),
                    };
                    if changed {
                        bpf::attach(&cgroup, &program::join(&devices, original), Some(&filter))?;
                    }
                }
                Ok(())
            }
        }
    }
}

/// Under systemd, crun puts a container's processes one level below its scope, and filters the scope
/// or both.
fn filtered_levels(path: &Path) -> impl Iterator<Item = &Path> {
    let is_a_scope = |it: &&Path| it.extension().is_some_and(|it| it == "scope");
    let scope = path
        .parent()
        .filter(|it| path.ends_with("container") && is_a_scope(it));
    [path].into_iter().chain(scope)
}

/// Each with the cgroup that it is attached to.
fn filters_over(path: &Path) -> io::Result<Vec<(fs::File, bpf::Filter)>> {
    let mut all = Vec::new();
    for level in filtered_levels(path) {
        let cgroup = fs::File::open(level)?;
        for filter in bpf::filters(&cgroup)? {
            all.push((cgroup.try_clone()?, filter));
        }
    }
    Ok(all)
}

#[cfg(test)]
mod tests;

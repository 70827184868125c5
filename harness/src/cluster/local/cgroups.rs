//! The cgroups of a local cluster: one for the cluster, and one in it for each node. No cgroup that
//! was there before is changed.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::mount::{MountFlags, mount};
use serde::{Deserialize, Serialize};

use crate::error::{Doing, Error, Result};

const ROOT: &str = "/sys/fs/cgroup";
/// What kubelet insists on.
const NEEDED: [&str; 4] = ["cpu", "cpuset", "memory", "pids"];
/// How long killed processes may take to leave.
const EXIT_TIME: Duration = Duration::from_secs(10);

/// The cluster's directory in one hierarchy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hierarchy {
    /// As in `/proc/self/cgroup`; empty on cgroup v2.
    controllers: String,
    directory: PathBuf,
}

pub fn is_unified() -> bool {
    Path::new(ROOT).join("cgroup.controllers").exists()
}

/// On cgroup v2, systemd owns the tree and must be asked for a part of it.
pub fn needs_delegation() -> bool {
    is_unified() && Path::new("/run/systemd/system").exists()
}

/// Says where the cluster's cgroups will go. It makes nothing.
pub fn plan(name: &str, delegated: bool) -> Result<Vec<Hierarchy>> {
    let memberships = fs::read_to_string("/proc/self/cgroup").doing("read /proc/self/cgroup")?;
    let table = fs::read("/proc/self/mountinfo").doing("read the mount table")?;
    let table = String::from_utf8_lossy(&table);
    let mut hierarchies = Vec::new();
    let memberships = memberships.lines();
    for (controllers, own) in memberships.filter_map(|it| it.split_once(':')?.1.split_once(':')) {
        let parent = match own_directory(&table, controllers, own) {
            _ if controllers.is_empty() != is_unified() => continue,
            None => continue,
            Some(own) if is_unified() && !delegated => delegating_ancestor(&own)?,
            Some(own) => own,
        };
        hierarchies.push(Hierarchy {
            controllers: controllers.to_owned(),
            directory: parent.join(name),
        });
    }
    let has = |needed: &&str| {
        hierarchies.iter().any(|it| {
            it.controllers.is_empty() || it.controllers.split(',').any(|it| it == *needed)
        })
    };
    match NEEDED.iter().find(|needed| !has(needed)) {
        Some(missing) => Err(Error::unmet(
            format!("the {missing} cgroup is not mounted"),
            format!("mount it under {ROOT}"),
        )),
        None => Ok(hierarchies),
    }
}

/// A container may have only its own part of a hierarchy mounted.
fn own_directory(table: &str, controllers: &str, own: &str) -> Option<PathBuf> {
    let point = Path::new(ROOT).join(controllers.trim_start_matches("name="));
    let root = table.lines().rev().find_map(|line| {
        let mut fields = line.split(' ').skip(3);
        let (root, mounted_at) = (fields.next()?, fields.next()?);
        (Path::new(mounted_at) == point).then_some(root)
    });
    Some(point.join(Path::new(own).strip_prefix(root?).ok()?))
}

/// On cgroup v2, a cgroup that has processes cannot give controllers to its children.
fn delegating_ancestor(own: &Path) -> Result<PathBuf> {
    let delegates = |directory: &&Path| {
        let enabled = fs::read_to_string(directory.join("cgroup.subtree_control"));
        let enabled = enabled.unwrap_or_default();
        (NEEDED.iter()).all(|needed| enabled.split_whitespace().any(|it| it == *needed))
    };
    let ancestor = own.ancestors().find(delegates).map(Path::to_owned);
    let needed = NEEDED.join(" +");
    ancestor.ok_or(Error::unmet(
        "no cgroup above this process hands its controllers down",
        format!("as root, write `+{needed}` to {ROOT}/cgroup.subtree_control"),
    ))
}

pub fn create(hierarchies: &[Hierarchy], nodes: &[String], delegated: bool) -> io::Result<()> {
    for Hierarchy { directory, .. } in hierarchies {
        if let Some(scope) = directory.parent().filter(|_| delegated) {
            move_to_a_leaf(scope)?;
        }
        make(directory)?;
        if is_unified() {
            enable_controllers(directory)?;
        }
        nodes
            .iter()
            .try_for_each(|node| make(&directory.join(node)))?;
    }
    Ok(())
}

fn make(directory: &Path) -> io::Result<()> {
    fs::create_dir(directory)?;
    // On v1, no process can join until these are set.
    for name in ["cpuset.cpus", "cpuset.mems"] {
        let file = directory.join(name);
        if !is_unified() && file.exists() {
            fs::write(file, fs::read(directory.join("..").join(name))?)?;
        }
    }
    Ok(())
}

/// Moves the processes of a cgroup of ours into a leaf, so that it can have other children.
fn move_to_a_leaf(directory: &Path) -> io::Result<()> {
    let leaf = directory.join("own");
    fs::create_dir(&leaf)?;
    fs::write(leaf.join("cgroup.procs"), "0")?;
    enable_controllers(directory)
}

fn enable_controllers(directory: &Path) -> io::Result<()> {
    let available = fs::read_to_string(directory.join("cgroup.controllers"))?;
    let all = Vec::from_iter(available.split_whitespace().map(|it| format!("+{it}")));
    fs::write(directory.join("cgroup.subtree_control"), all.join(" "))
}

pub fn join(hierarchies: &[Hierarchy], node: &str) -> io::Result<()> {
    hierarchies
        .iter()
        .try_for_each(|it| fs::write(it.directory.join(node).join("cgroup.procs"), "0"))
}

/// In a new cgroup namespace, this shows the node its own cgroups as the root.
pub fn mount_inside(hierarchies: &[Hierarchy]) -> io::Result<()> {
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    if hierarchies.iter().any(|it| it.controllers.is_empty()) {
        mount("cgroup2", ROOT, "cgroup2", flags, None)?;
        return move_to_a_leaf(ROOT.as_ref());
    }
    mount("tmpfs", ROOT, "tmpfs", flags, c"mode=755")?;
    for Hierarchy { controllers, .. } in hierarchies {
        let name = controllers.trim_start_matches("name=");
        let point = Path::new(ROOT).join(name);
        let options = std::ffi::CString::new(match name == controllers {
            true => name.to_owned(),
            false => format!("none,{controllers}"),
        })?;
        fs::create_dir(&point)?;
        mount("cgroup", &point, "cgroup", flags, &*options)?;
        for alias in name.split(',').filter(|alias| *alias != name) {
            std::os::unix::fs::symlink(name, Path::new(ROOT).join(alias))?;
        }
    }
    Ok(())
}

/// For a node that has ended. Its pods' cgroups and their device rules go.
pub fn renew(hierarchies: &[Hierarchy], node: &str) -> Result {
    let of_the_node = |it: &Hierarchy| Hierarchy {
        directory: it.directory.join(node),
        ..it.clone()
    };
    let own = Vec::from_iter(hierarchies.iter().map(of_the_node));
    remove(&own)?;
    (own.iter().try_for_each(|it| make(&it.directory))).doing(format!("make the cgroups of {node}"))
}

pub fn remove(hierarchies: &[Hierarchy]) -> Result {
    let deadline = Instant::now() + EXIT_TIME;
    for Hierarchy { directory, .. } in hierarchies {
        while let Err(error) = remove_tree(directory) {
            match error.kind() {
                _ if !directory.exists() => break,
                io::ErrorKind::ResourceBusy if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(20))
                }
                _ => return Err(error).doing(format!("remove {}", directory.display())),
            }
        }
    }
    Ok(())
}

fn remove_tree(directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_tree(&entry.path())?;
        }
    }
    fs::remove_dir(directory)
}

#[cfg(test)]
mod tests {
    const TABLE: &str = "\
        30 25 0:26 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
31 25 0:27 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory
32 25 0:28 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,name=systemd";

    #[rstest::rstest]
    #[case("cpu,cpuacct", "/user.slice", Some("cpu,cpuacct/user.slice"))]
    #[case("memory", "/docker/abc/job", Some("memory/job"))]
    #[case("name=systemd", "/init.scope", Some("systemd/init.scope"))]
    #[case("rdma", "/", None)]
    fn our_own_cgroup_is_found_through_the_mount_table(
        #[case] controllers: &str,
        #[case] own: &str,
        #[case] found: Option<&str>,
    ) {
        let found = found.map(|it| format!("/sys/fs/cgroup/{it}").into());
        assert_eq!(super::own_directory(TABLE, controllers, own), found);
    }
}

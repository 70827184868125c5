//! What runs on a node of a cluster that is not `local`, outside its probe.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use plugfest_fixtures::loops;
use rustix::fs::{CWD, StatVfsMountFlags, statvfs};
use rustix::mount::{MountFlags, OpenTreeFlags, mount, open_tree};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde::{Deserialize, Serialize};

use crate::devices::{Devices, Node, Uevents, Watcher};
use crate::error::{Doing, Result};
use crate::system::{ADMIN_PATH, by_descriptor, mount_points, program_and_args};

pub const KUBELET_DIR: &str = "/var/lib/kubelet";
/// On the nodes of a cluster that is not `local`. Those of our kind clusters share it.
pub const SHARED_DIR: &str = "/var/lib/plugfest";
/// In the folder that the nodes of a kind cluster share: each node's record of its loop devices.
const DEVICES: &str = ".devices";

/// Removes the volumes of one run, and their loop devices. With no run, it detaches all the devices of
/// a kind cluster. A device that is still in use goes when its last user does.
pub fn scrub(only: Option<&str>) -> Result {
    let folder = Path::new(SHARED_DIR).join(only.unwrap_or_default());
    if !folder.exists() {
        return Ok(());
    }
    let records = fs::read_dir(folder.join(DEVICES)).into_iter().flatten();
    for record in records.flatten().map(|it| it.path()) {
        if record.extension().is_some_and(|it| it == "json") {
            Devices::read(&record)?.detach()?;
        }
    }
    loops::detach_under(&folder).doing("detach the loop devices")?;
    match only {
        Some(_) => fs::remove_dir_all(&folder).doing(format!("remove {}", folder.display())),
        None => Ok(()),
    }
}

/// Keeps the record of one node of a kind cluster. Where that is being done already, it ends at once.
pub fn watch_devices(node: &str) -> Result {
    let file = |extension| Path::new(SHARED_DIR).join(format!("{DEVICES}/{node}.{extension}"));
    let lock = fs::create_dir_all(Path::new(SHARED_DIR).join(DEVICES))
        .and_then(|()| File::create(file("lock")))
        .doing("lock the record of loop devices")?;
    if lock.try_lock().is_err() {
        return Ok(());
    }
    let uevents = Uevents::open()?;
    // This copy lacks the mount that gives a rebooted node a boot id of its own.
    let proc = open_tree(CWD, "/proc", OpenTreeFlags::OPEN_TREE_CLONE).doing("read the boot id")?;
    let mut watcher = Watcher::new(Devices::read_with(&file("json"), &by_descriptor(&proc))?);
    let node = Node::at(Path::new("/"), &["/", "/tmp", "/run"].map(Path::new));
    watcher.nodes.push(node.doing("open the node's mounts")?);
    loop {
        let recorded = watcher.look(|devices| {
            fs::write(file("draft"), serde_json::json!(devices).to_string())
                .and_then(|()| fs::rename(file("draft"), file("json")))
                .doing("write the record of loop devices")
        });
        if let Err(error) = recorded {
            tracing::warn!("{}", error.explain());
        }
        uevents.wait();
    }
}

/// From a privileged pod that shares the node's processes. The process must have one thread.
pub fn enter_the_node() -> Result {
    let mounts = File::open("/proc/1/ns/mnt").doing("find the node's mounts")?;
    move_into_link_name_space(mounts.as_fd(), Some(LinkNameSpaceType::Mount))
        .doing("enter the node's mounts")
}

/// Where kubelet keeps the files of the pod with this UID, which must have a volume in memory. The
/// process must have one thread.
pub fn kubelet_dir(pod: &str) -> Result<PathBuf> {
    enter_the_node()?;
    let (mounts, own) = (
        mount_points().doing("read the node's mounts")?,
        format!("/pods/{pod}/volumes/"),
    );
    // kubelet names its own path, and the mount table the one that a link leads to.
    if Path::new(&format!("{KUBELET_DIR}{own}")).exists() {
        return Ok(KUBELET_DIR.into());
    }
    let found = mounts
        .iter()
        .find_map(|it| Some(it.split_once(&own)?.0.into()));
    found
        .ok_or("this pod's volume is not among the node's mounts")
        .doing("find kubelet's folder")
}

/// Mounts a tmpfs on a folder of the node's whose files cannot be run. The process must have one thread.
pub fn allow_programs(folder: &Path) -> Result {
    enter_the_node()?;
    let allow = || -> std::io::Result<()> {
        fs::create_dir_all(folder)?;
        if statvfs(folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
            mount(
                "tmpfs",
                folder,
                "tmpfs",
                MountFlags::NOSUID | MountFlags::NODEV,
                c"mode=755",
            )?;
        }
        Ok(())
    };
    allow().doing(format!("make room for programs in {}", folder.display()))
}

/// Becomes one of the node's programs.
pub fn exec(argv: &[String]) -> Result {
    let (program, args) = program_and_args(argv)?;
    let mut command = Command::new(program);
    command.args(args).env_remove("LD_LIBRARY_PATH");
    Err(command.env("PATH", ADMIN_PATH).exec()).doing(format!("run {program}"))
}

/// How a probe in a pod starts a vendor's driver. Its arguments and variables may hold secrets, so
/// they come in a private file, and no process but the driver has them.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
}

/// Becomes the driver. The process must have one thread.
pub fn launch(file: &Path) -> Result {
    let doing = format!("read {}", file.display());
    let json = std::fs::read(file).doing(&doing)?;
    let Launch { argv, env } = serde_json::from_slice(&json).doing(doing)?;
    let (program, args) = program_and_args(&argv)?;
    enter_the_node()?;
    let mut command = Command::new(program);
    command.args(args).env_clear().env("PATH", ADMIN_PATH);
    Err(command.envs(env).exec()).doing(format!("run {program}"))
}

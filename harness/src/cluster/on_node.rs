//! What runs on a node of a cluster that is not `local`, outside its probe.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;

use plugfest_fixtures::loops;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::SHARED_DIR;
use crate::error::{Doing, Error, Result};
use crate::system::ADMIN_PATH;

/// Removes the volumes of one run or cluster, or of all, and their loop devices. A device that is
/// still in use goes when its last user does.
pub fn scrub(only: Option<&str>) -> Result {
    for entry in fs::read_dir(SHARED_DIR)
        .doing(format!("list {SHARED_DIR}"))?
        .flatten()
    {
        let mark = entry.file_name().to_string_lossy().into_owned();
        if mark.starts_with("plugfest-") && only.is_none_or(|only| only == mark) {
            loops::detach_marked(&mark).doing("detach the loop devices")?;
            fs::remove_dir_all(entry.path()).doing(format!("remove {}", entry.path().display()))?;
        }
    }
    Ok(())
}

/// From a privileged pod that shares the node's processes. The process must have one thread.
pub fn enter_the_node() -> Result {
    let mounts = File::open("/proc/1/ns/mnt").doing("find the node's mounts")?;
    move_into_link_name_space(mounts.as_fd(), Some(LinkNameSpaceType::Mount))
        .doing("enter the node's mounts")
}

/// Becomes one of the node's programs.
pub fn exec(argv: &[String]) -> Result {
    let (program, args) = argv
        .split_first()
        .ok_or(Error::Usage("a command is needed".to_owned()))?;
    Err(std::process::Command::new(program)
        .args(args)
        .env_remove("LD_LIBRARY_PATH")
        .env("PATH", ADMIN_PATH)
        .exec())
    .doing(format!("run {program}"))
}

//! The keeper of a kind cluster: a process of the user's that removes the cluster if the command that
//! made it ends without doing so.

use std::path::PathBuf;
use std::process::Stdio;

use super::removal;
use crate::cluster::docker;
use crate::cluster::environment::{self, OWN_VARIABLES};
use crate::cluster::folder::ClusterFolder;
use crate::cluster::turn::await_abandonment;
use crate::error::{Doing, Result};
use crate::system;

pub(super) fn start(folder: &ClusterFolder) -> Result {
    let variables = [&OWN_VARIABLES[..], &docker::VARIABLES].concat();
    let mut command = system::internal("kind-keeper");
    command.arg(&folder.path).current_dir("/");
    command.env_clear().envs(environment::variables(&variables));
    command.stdin(Stdio::null()).stdout(Stdio::null());
    command.stderr(folder.open_to_append("keeper.log")?);
    // It outlives this process, so there is nothing to wait for.
    (command.spawn().map(drop)).doing("start the cluster's keeper")
}

/// Must be called while the process has one thread.
pub fn run(folder: PathBuf) -> Result {
    rustix::process::setsid().doing("leave the terminal")?;
    environment::reset();
    let folder = ClusterFolder::open(folder)?;
    match await_abandonment(&folder) {
        Some(_turn) if folder.still_exists() => removal::remove(&folder),
        _ => Ok(()),
    }
}

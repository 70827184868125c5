//! Starts a vendor's driver from a probe that is in a pod. Its arguments and variables may hold
//! secrets, so they come in a private file, and no process but the driver has them.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::cluster::on_node;
use crate::error::{Doing, Error, Result};
use crate::system::ADMIN_PATH;

#[derive(Serialize, Deserialize)]
pub(super) struct Launch {
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
}

/// Becomes the driver. The process must have one thread.
pub fn launch(file: &Path) -> Result {
    let doing = format!("read {}", file.display());
    let json = std::fs::read(file).doing(&doing)?;
    let Launch { argv, env } = serde_json::from_slice(&json).doing(doing)?;
    let (program, args) =
        (argv.split_first()).ok_or(Error::Reported("a command is empty".to_owned()))?;
    on_node::enter_the_node()?;
    let mut command = std::process::Command::new(program);
    command.args(args).env_clear().env("PATH", ADMIN_PATH);
    Err(command.envs(env).exec()).doing(format!("run {program}"))
}

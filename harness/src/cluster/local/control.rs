//! The user's end of the keeper: starting it, and asking it to end.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use plugfest_agent::protocol::{receive, send};
use tokio::io::{AsyncReadExt, BufReader};
use tokio_util::sync::CancellationToken;

use super::keeper::{ALIVE, SOCKET, remove_leftovers};
use super::layout::PROGRAM_LIST;
use super::nodes::{POWER_SOCKET, Power};
use crate::cache::Programs;
use crate::cluster::environment::{self, OWN_VARIABLES};
use crate::cluster::folder::ClusterFolder;
use crate::error::{Doing, Error, Result};
use crate::system::{self, OWN_EXECUTABLE, blocking, find_program, is_root};

/// Enough for an emulated machine. A program that dies is noticed at once.
pub const START_TIME: Duration = Duration::from_secs(900);
/// What sudo needs to ask for a password.
const SUDO_VARIABLES: [&str; 10] = [
    "PATH",
    "TERM",
    "HOME",
    "SUDO_ASKPASS",
    "SUDO_PROMPT",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "SSH_AUTH_SOCK",
];
/// After a stop, a keeper gets this long to come up, so that it can be asked to end.
const GRACE: Duration = Duration::from_secs(3);

/// Returns the port on loopback that leads to the API server.
pub(super) async fn start(
    folder: &ClusterFolder,
    programs: &Programs,
    sudo: bool,
    stop: &CancellationToken,
) -> Result<u16> {
    // Unlike a path, this need not be UTF-8.
    let programs = programs.iter().map(|(name, it)| (name, it.as_os_str()));
    folder.write_json(PROGRAM_LIST, &BTreeMap::from_iter(programs))?;
    let own = Path::new(OWN_EXECUTABLE);
    let command = match sudo && !is_root() {
        true => {
            let executable = std::env::current_exe().doing("find this executable")?;
            let sudo = find_program("sudo").unwrap_or_default();
            duct::cmd!(sudo, "--", executable, "internal", "keeper", &folder.path)
                .full_env(environment::variables(&SUDO_VARIABLES))
        }
        false => duct::cmd!(own, "internal", "keeper", &folder.path)
            .full_env(environment::variables(&OWN_VARIABLES)),
    };
    let starter = command.dir("/").stdout_capture().unchecked().start();
    let starter = Arc::new(starter.doing("start the cluster's keeper")?);
    let awaited = starter.clone();
    let said = blocking(move || {
        let output = awaited.wait().doing("start the cluster's keeper")?;
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    });
    let said = tokio::select! {
        said = said => said?,
        () = stop.cancelled().then(|()| tokio::time::sleep(GRACE)) => {
            let _ = starter.kill();
            return Err(Error::Interrupted);
        }
    };
    match serde_json::from_str::<Result<u16, String>>(&said) {
        Ok(port) => port.map_err(Error::Reported),
        Err(_) if stop.is_cancelled() => Err(Error::Interrupted),
        Err(_) if sudo => Err(Error::unmet(
            "sudo did not start the cluster",
            "see its message above, or run as root",
        )),
        Err(_) => Err(Error::failed(
            "start the cluster's keeper",
            format!("it ended early {said}"),
        )),
    }
}

pub fn is_running(folder: &ClusterFolder) -> bool {
    folder.is_locked(ALIVE)
}

pub(super) async fn switch(folder: &ClusterFolder, power: Power) -> Result {
    let ask = async {
        let mut keeper = BufReader::new(system::connect_in(&folder.path, POWER_SOCKET).await?);
        send(&mut keeper, &power).await?;
        receive::<Result<(), String>>(&mut keeper).await
    };
    ask.await
        .doing("reach the cluster's keeper")?
        .map_err(Error::Reported)
}

pub async fn down(folder: &ClusterFolder) -> Result {
    // A keeper that has only just started does not listen yet.
    let connect = || async {
        if !is_running(folder) {
            return Ok(None);
        }
        let keeper = system::connect_in(&folder.path, SOCKET).await;
        keeper.map(Some).doing("reach the cluster's keeper")
    };
    let Some(mut keeper) = system::until(START_TIME, connect).await? else {
        let folder = folder.clone();
        return blocking(move || remove_leftovers(&folder)).await;
    };
    let mut trouble = String::new();
    (keeper.read_to_string(&mut trouble).await).doing("wait for the cluster to end")?;
    match trouble.is_empty() {
        true => Ok(()),
        false => Err(Error::Reported(trouble)),
    }
}

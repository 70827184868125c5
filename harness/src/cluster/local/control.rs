//! The user's end of the keeper: starting it, and asking it to end.

use tokio::io::AsyncReadExt;

use super::keeper::{ALIVE, PROGRAM_LIST, SOCKET, remove_leftovers};
use crate::cache::{Cache, Programs};
use crate::cluster::home::{Home, IN_USE, KEPT, Provider};
use crate::error::{Doing, Error, Result};
use crate::system::{self, OWN_EXECUTABLE, blocking, is_root};

/// Returns the port on loopback that leads to the API server.
pub(super) async fn start(home: &Home, programs: &Programs, sudo: bool) -> Result<u16> {
    home.write_json(PROGRAM_LIST, programs)?;
    let executable = std::env::current_exe().doing("find this executable")?;
    let command = match sudo && !is_root() {
        true => duct::cmd!("sudo", "--", executable, "internal", "keeper", &home.path),
        false => duct::cmd!(
            std::path::Path::new(OWN_EXECUTABLE),
            "internal",
            "keeper",
            &home.path
        ),
    };
    let said = blocking(move || {
        command
            .stdout_capture()
            .unchecked()
            .read()
            .doing("start the cluster's keeper")
    })
    .await?;
    match serde_json::from_str::<Result<u16, String>>(&said) {
        Ok(port) => port.map_err(Error::Reported),
        Err(_) if sudo => Err(Error::unmet(
            "sudo did not start the cluster",
            "see its message above, or run as root",
        )),
        Err(_) => Err(Error::Reported(format!(
            "the cluster's keeper ended early {said}"
        ))),
    }
}

pub fn is_running(home: &Home) -> bool {
    home.is_locked(ALIVE)
}

pub async fn down(home: &Home) -> Result {
    // A keeper that has only just started does not listen yet.
    let connect = || async {
        match is_running(home) {
            true => system::connect_in(&home.path, SOCKET)
                .await
                .map(Some)
                .doing("reach the cluster's keeper"),
            false => Ok(None),
        }
    };
    let Some(mut keeper) = system::until(super::START_TIME, connect).await? else {
        let home = Home::at(home.path.clone());
        return blocking(move || remove_leftovers(&home)).await;
    };
    let mut trouble = String::new();
    keeper
        .read_to_string(&mut trouble)
        .await
        .doing("wait for the cluster to end")?;
    if trouble.is_empty() {
        Ok(())
    } else {
        Err(Error::Reported(trouble))
    }
}

/// Removes what is left of each one-run cluster whose keeper was killed.
pub(super) async fn sweep(cache: &Cache) {
    for (home, record) in Home::all(cache).into_iter().filter(|_| is_root()) {
        let is_wanted =
            home.is_locked(IN_USE) || is_running(&home) || home.path.join(KEPT).exists();
        if record.provider == Provider::Local
            && !is_wanted
            && let Err(error) = down(&home).await
        {
            tracing::warn!(
                "cannot remove the leftovers of cluster {}: {}",
                home.name,
                error.explain()
            );
        }
    }
}

//! What a local cluster needs of the machine.

use std::path::Path;

use plugfest_fixtures::loops;

use super::cgroups;
use crate::cluster::environment;
use crate::error::{Error, Result};
use crate::system::{ADMIN_PATH, find_program, is_executable, is_root};

pub const ADD_SUDO: &str = "add --sudo (or PLUGFEST_SUDO=1), which elevates only the cluster";

pub fn preflight(sudo: bool) -> Result {
    doctor(sudo).into_iter().try_for_each(|it| it.1.map(drop))
}

/// Each need, and how it is met.
pub fn doctor(sudo: bool) -> Vec<(&'static str, Result<String>)> {
    vec![
        ("root", root(sudo)),
        ("loop devices", loop_devices()),
        ("cgroups", cgroups()),
        ("system programs", programs()),
        ("limits", limits(sudo)),
    ]
}

fn root(sudo: bool) -> Result<String> {
    match (is_root(), sudo) {
        (true, _) => Ok("yes".to_owned()),
        (_, true) if find_program("sudo").is_some() => Ok("through sudo".to_owned()),
        (_, true) => Err(Error::unmet(
            "--sudo was given, but there is no sudo",
            "install it, or run as root",
        )),
        _ => Err(Error::unmet("a local cluster needs root", ADD_SUDO)),
    }
}

fn loop_devices() -> Result<String> {
    let opened = match is_root() {
        true => std::fs::File::open(loops::CONTROL).map(drop),
        false => Path::new(loops::CONTROL).metadata().map(drop),
    };
    opened.map(|()| loops::CONTROL.to_owned()).map_err(|error| {
        let problem = format!("there are no loop devices ({}: {error})", loops::CONTROL);
        let remedy = "`modprobe loop`; in a container, run it privileged";
        Error::unmet(problem, remedy)
    })
}

fn cgroups() -> Result<String> {
    cgroups::plan("plugfest", cgroups::needs_delegation())?;
    Ok(if cgroups::is_unified() { "v2" } else { "v1" }.to_owned())
}

fn limits(sudo: bool) -> Result<String> {
    environment::allow_open_files(1)?;
    // Root may be able to lift what this process cannot, so the keeper tries again.
    if is_root() || !sudo {
        environment::lift_fatal_limits()?;
    }
    Ok("they leave room".to_owned())
}

/// The nodes have none of the caller's `PATH`.
fn programs() -> Result<String> {
    let is_there =
        |program| std::env::split_paths(ADMIN_PATH).any(|it| is_executable(&it.join(program)));
    let needed = [
        ("mkfs.ext4", "e2fsprogs"),
        ("losetup", "mount"),
        ("mount", "mount"),
        ("ldd", "libc-bin"),
    ];
    match needed.iter().find(|(program, _)| !is_there(program)) {
        Some((program, package)) => Err(Error::unmet(
            format!("there is no {program} in {ADMIN_PATH}"),
            format!("install it (on Debian: `apt-get install {package}`)"),
        )),
        None => Ok(needed.map(|(program, _)| program).join(", ")),
    }
}

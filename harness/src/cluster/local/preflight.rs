//! What a local cluster needs of the machine.

use std::path::Path;

use plugfest_fixtures::loops;

use super::cgroups;
use crate::cache::Programs;
use crate::cluster::environment;
use crate::error::{Error, Result};
use crate::system::{self, ADMIN_PATH, find_program, is_executable, is_root};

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
        ("inotify", Ok(inotify())),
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

/// Nothing on cgroup v1, where a container takes no instance.
pub fn inotify_limit() -> Option<usize> {
    let limit = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_instances").ok();
    limit.filter(|_| cgroups::is_unified())?.trim().parse().ok()
}

fn inotify() -> String {
    match inotify_limit() {
        Some(limit) => format!("{limit} instances, which the default for --jobs keeps within"),
        None => "containers take no instance here".to_owned(),
    }
}

/// An old kubelet would fail later, with a message that names neither cause.
pub fn must_suit(release: &semver::Version, programs: &Programs) -> Result {
    let is_containerd_1 = || {
        let said = system::run(
            "containerd",
            &duct::cmd!(&programs["containerd"], "--version"),
        )?;
        let version = said.split(' ').nth(2).unwrap_or_default();
        Ok(version.trim_start_matches('v').starts_with("1."))
    };
    suits(release, cgroups::is_unified(), is_containerd_1)
}

fn suits(
    release: &semver::Version,
    is_unified: bool,
    is_containerd_1: impl Fn() -> Result<bool>,
) -> Result {
    match release.minor {
        ..19 if is_unified => Err(Error::unmet(
            format!("the kubelet of {release} needs cgroup v1, and this machine has v2"),
            "take a release from 1.19 on, or boot with systemd.unified_cgroup_hierarchy=0",
        )),
        ..23 if !is_containerd_1()? => Err(Error::unmet(
            format!("the kubelet of {release} speaks a CRI that containerd 2 no longer has"),
            "put containerd 1.x first on PATH, or use --cluster kind after `plugfest kind-image`",
        )),
        _ => Ok(()),
    }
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

#[cfg(test)]
mod tests {
    #[rstest::rstest]
    #[case(18, true, true, "needs cgroup v1")]
    #[case(22, true, false, "containerd 2")]
    #[case(19, true, true, "Ok")]
    #[case(23, true, false, "Ok")]
    fn an_old_release_is_refused_where_its_kubelet_cannot_run(
        #[case] minor: u64,
        #[case] is_unified: bool,
        #[case] is_containerd_1: bool,
        #[case] expected: &str,
    ) {
        let found = super::suits(&semver::Version::new(1, minor, 0), is_unified, || {
            Ok(is_containerd_1)
        });
        assert!(format!("{found:?}").contains(expected), "{found:?}");
    }
}

//! containerd and runc: the machine's own, or else its distribution's, unpacked without root.

use std::fs;
use std::path::{Path, PathBuf};

use super::download::say_downloading;
use super::entry::Partial;
use super::on_path;
use crate::error::{Doing, Error, Result};
use crate::system::{self, is_executable};

pub const PROGRAMS: [&str; 4] = ["containerd", "containerd-shim-runc-v2", "ctr", "runc"];

const REMEDY: &str = "install containerd and runc, so that they and ctr are on PATH";
/// The hooks that the machine runs around an update would change it.
const APT_CONFIG: &str = r#"
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
Acquire::Languages "none";
Acquire::Retries "3";
Dir::State::status "/dev/null";
"#;

/// All four come from one place, because containerd and its shim must match.
pub async fn program(root: &Path, name: &str) -> Result<PathBuf> {
    let missing = PROGRAMS.into_iter().find(|it| on_path(it).is_none());
    match (missing, on_path(name)) {
        (None, Some(program)) => Ok(program),
        _ => find(&unpacked(root, missing.unwrap_or(name)).await?, name),
    }
}

async fn unpacked(root: &Path, missing: &str) -> Result<PathBuf> {
    let os_release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let name = entry_name(&os_release);
    let directory = root.join(&name);
    if directory.exists() {
        return Ok(directory);
    }
    let (Some(apt), Some(dpkg)) = (on_path("apt-get"), on_path("dpkg-deb")) else {
        let problem = format!("{missing} is not on PATH, and only apt can download it");
        return Err(Error::unmet(problem, REMEDY));
    };
    let partial = Partial::begin(root, &name).await?;
    if directory.exists() {
        return Ok(directory);
    }
    say_downloading("containerd and runc with apt-get");
    let fetch = move || {
        let (debs, tree) = (partial.scratch("debs"), partial.scratch("unpacked"));
        download(&apt, &partial.scratch("apt"), &debs)?;
        unpack(&dpkg, &debs, &tree)?;
        partial.finish(&tree)
    };
    system::blocking(fetch).await?;
    Ok(directory)
}

/// The programs link to the distribution's libraries, and machines may share a home directory.
fn entry_name(os_release: &str) -> String {
    let field = |key| {
        let value = os_release.lines().find_map(|line| line.strip_prefix(key));
        let is_plain = |it: &char| it.is_ascii_alphanumeric() || *it == '.';
        String::from_iter(value.unwrap_or("unknown").chars().filter(is_plain))
    };
    let (id, version) = (field("ID="), field("VERSION_ID="));
    format!("containerd-{id}-{version}-{}", std::env::consts::ARCH)
}

fn download(apt: &Path, state: &Path, debs: &Path) -> Result {
    let config = state.join("apt.conf");
    let prepare = || {
        fs::create_dir_all(state.join("lists/partial"))?;
        fs::create_dir_all(state.join("archives/partial"))?;
        fs::create_dir(debs)?;
        fs::write(&config, APT_CONFIG)
    };
    prepare().doing(format!("write {}", state.display()))?;
    let private = [
        format!("-oDir::State::lists={}/lists", state.display()),
        format!("-oDir::Cache={}", state.display()),
        format!("-c={}", config.display()),
        "-qq".to_owned(),
    ];
    let apt_get = |command: &[&str]| {
        let arguments = private.iter().map(String::as_str).chain(command.to_vec());
        system::run("apt-get", &duct::cmd(apt, arguments).dir(debs))
    };
    // One broken source fails the update, though the others may have what is needed.
    let updated = apt_get(&["update", "-oAPT::Update::Error-Mode=any"]);
    apt_get(&["download", "containerd", "runc"]).map_err(|error| {
        let cause = updated.err().unwrap_or(error).explain();
        Error::unmet(
            format!("cannot download containerd and runc: {cause}"),
            format!("check the network and apt's sources, or {REMEDY}"),
        )
    })?;
    Ok(())
}

fn unpack(dpkg: &Path, debs: &Path, tree: &Path) -> Result {
    for deb in fs::read_dir(debs).doing("list the downloads")? {
        let deb = deb.doing("list the downloads")?.path();
        system::run("dpkg-deb", &duct::cmd!(dpkg, "-x", deb, tree))?;
    }
    // Their dependencies were not fetched, so a missing library should show here.
    for name in ["containerd", "runc"] {
        system::run(name, &duct::cmd!(find(tree, name)?, "--version"))
            .map_err(|error| Error::unmet(format!("the downloaded {}", error.explain()), REMEDY))?;
    }
    Ok(())
}

fn find(tree: &Path, name: &str) -> Result<PathBuf> {
    let places = ["usr/bin", "usr/sbin"].map(|directory| tree.join(directory).join(name));
    let program = places.into_iter().find(|file| is_executable(file));
    program.ok_or_else(|| Error::unmet(format!("apt's packages have no {name}"), REMEDY))
}

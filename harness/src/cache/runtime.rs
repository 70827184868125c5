//! containerd and runc: the machine's own, or else its distribution's, unpacked without root.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::download::say_downloading;
use super::entry::{Entry, Found, State};
use super::host::{on_path, run};
use super::scratch::{LOCKS, Scratch};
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

pub fn is_needed() -> bool {
    PROGRAMS.into_iter().any(|it| on_path(it).is_none())
}

/// All four come from one place, because containerd and its shim must match.
pub async fn program(root: &Path, name: &str) -> Result<PathBuf> {
    let missing = PROGRAMS.into_iter().find(|it| on_path(it).is_none());
    match (missing, on_path(name)) {
        (None, Some(program)) => Ok(program),
        _ => find(&unpacked(root, missing.unwrap_or(name)).await?, name),
    }
}

pub fn entry(root: &Path) -> Entry {
    let os_release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    Entry {
        root: root.to_owned(),
        name: entry_name(&os_release),
        recognise,
    }
}

async fn unpacked(root: &Path, missing: &str) -> Result<PathBuf> {
    let make = |scratch: Scratch| async move {
        let (Some(apt), Some(dpkg)) = (on_path("apt-get"), on_path("dpkg-deb")) else {
            let problem = format!("{missing} is not on PATH, and only apt can download it");
            return Err(Error::unmet(problem, REMEDY));
        };
        let _activity = say_downloading("containerd and runc with apt-get");
        system::blocking(move || {
            download(&apt, &scratch.file("apt"), &scratch.file("debs"))?;
            unpack(&dpkg, &scratch.file("debs"), &scratch.tree()).map(|()| scratch)
        })
        .await
    };
    entry(root).ensure(make).await
}

/// By its lock. No sums were kept, so a change that leaves a program its length does not show.
fn recognise(entry: &Entry) -> Option<Found> {
    let (tree, lock) = (entry.path(), entry.root.join(LOCKS).join(&entry.name));
    let is_damaged =
        |name: &&str| !find(&tree, name).is_ok_and(|it| has_its_end(&it) == Some(true));
    let state = (PROGRAMS.into_iter().find(is_damaged)).map_or(State::Whole, |name| {
        State::Damaged(format!("{name} is missing, cut short or not executable"))
    });
    (lock.is_file() && tree.join("usr").is_dir()).then_some(Found::Judged(state))
}

/// The table of sections is the last part of a stripped 64-bit ELF file.
fn has_its_end(program: &Path) -> Option<bool> {
    let (file, mut header) = (fs::File::open(program).ok()?, [0; 64]);
    file.read_exact_at(&mut header, 0).ok()?;
    let table = u64::from_ne_bytes(*header[40..].first_chunk()?);
    let sections = u16::from_ne_bytes(*header[60..].first_chunk()?);
    let end = table.checked_add(64 * u64::from(sections))?;
    Some(header.starts_with(b"\x7fELF") && end <= file.metadata().ok()?.len())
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
        run("apt-get", &duct::cmd(apt, arguments).dir(debs))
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
        run("dpkg-deb", &duct::cmd!(dpkg, "-x", deb, tree))?;
    }
    // Their dependencies were not fetched, so a missing library should show here.
    for name in ["containerd", "runc"] {
        run(name, &duct::cmd!(find(tree, name)?, "--version"))
            .map_err(|error| Error::unmet(format!("the downloaded {}", error.explain()), REMEDY))?;
    }
    Ok(())
}

fn find(tree: &Path, name: &str) -> Result<PathBuf> {
    let places = ["usr/bin", "usr/sbin"].map(|directory| tree.join(directory).join(name));
    let program = places.into_iter().find(|file| is_executable(file));
    program.ok_or_else(|| Error::unmet(format!("apt's packages have no {name}"), REMEDY))
}

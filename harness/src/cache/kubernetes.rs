//! Which Kubernetes to run: a release, or the user's own build.

use std::path::{Path, PathBuf};

use semver::Version;

use super::host;
use crate::error::{Doing, Error, Result};
use crate::system;

pub const DEFAULT_RELEASE: &str = "1.34.3";
pub const OLDEST: Version = Version::new(1, 17, 0);

#[derive(Clone, Debug)]
pub enum Kubernetes {
    Release(Version),
    Directory(PathBuf),
}

impl Kubernetes {
    /// Reads `1.34.3` or `v1.34.3`, for clap.
    pub fn parse_release(text: &str) -> Result<Version, String> {
        let number = text.strip_prefix('v').unwrap_or(text);
        let whole = Version::parse(number);
        let is_whole = whole.is_ok();
        match whole.or_else(|_| Version::parse(&format!("{number}.0"))) {
            Err(_) => Err(format!("expected a release such as {DEFAULT_RELEASE}")),
            Ok(release) if release < OLDEST => Err(
                "the oldest supported release is 1.17, the first with CSINode and volume \
                 topology in the stable API"
                    .to_owned(),
            ),
            Ok(_) if !is_whole => Err(format!(
                "a full release is needed, with three numbers as in {DEFAULT_RELEASE}"
            )),
            Ok(release) if !release.pre.is_empty() || !release.build.is_empty() => {
                Err("only final releases can be downloaded; use --kubernetes-dir".to_owned())
            }
            Ok(release) => Ok(release),
        }
    }

    /// A user's build may be a pre-release, which sorts before its release: compare `minor`.
    pub fn version(&self) -> Result<Version> {
        let kubelet = match self {
            Self::Release(release) => return Ok(release.clone()),
            Self::Directory(directory) => own_program(directory, "kubelet")?,
        };
        let printed = host::run("kubelet", &duct::cmd!(&kubelet, "--version"))?;
        read_version(&printed).ok_or_else(|| {
            Error::unmet(
                format!("{} names no release: {}", kubelet.display(), printed.trim()),
                "build it with `make` in a checkout that has its tags, or set KUBE_GIT_VERSION",
            )
        })
    }
}

/// A missing program is not downloaded instead, because that would mix releases unnoticed.
pub fn own_program(directory: &Path, name: &str) -> Result<PathBuf> {
    let program = std::path::absolute(directory.join(name)).doing(format!("find {name}"))?;
    match system::is_executable(&program) {
        true => Ok(program),
        false => Err(Error::unmet(
            format!("{} has no program named {name}", directory.display()),
            "build it, or give --kubernetes-dir the directory that has it, such as _output/bin",
        )),
    }
}

pub fn read_version(printed: &str) -> Option<Version> {
    let mut words = printed.split_whitespace();
    let version = words.find_map(|word| Version::parse(word.strip_prefix('v')?).ok());
    // A build that was not told its version says 0.0.0.
    version.filter(|it| it.major > 0)
}

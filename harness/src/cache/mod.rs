//! The programs that a cluster needs, downloaded once into the user's cache.

mod audit;
mod download;
mod entry;
mod host;
mod index;
mod kubernetes;
mod package;
mod record;
mod runtime;
mod scratch;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use self::download::Channel;
use self::host::on_path;
pub use self::kubernetes::{DEFAULT_RELEASE, Kubernetes};
use self::package::Package;
use crate::error::{Doing, Error, Result};
use crate::system::is_executable;

/// The channel has every program for this platform alone.
const HAS_PACKAGES: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));
pub const KUBERNETES_PROGRAMS: [&str; 4] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubelet",
];
const CNI_PLUGINS: [&str; 5] = ["bridge", "static", "loopback", "ptp", "host-local"];
const CNI_DIRECTORIES: [&str; 2] = ["/opt/cni/bin", "/usr/lib/cni"];

/// Absolute paths, by the program's name.
pub type Programs = BTreeMap<String, PathBuf>;

#[derive(Clone)]
pub struct Cache {
    root: PathBuf,
    channel: Channel,
}

impl Cache {
    /// Creates `$PLUGFEST_CACHE`, else `$XDG_CACHE_HOME/plugfest`, else `~/.cache/plugfest`.
    pub fn open() -> Result<Self> {
        let root = locate(|name| std::env::var_os(name), std::env::home_dir())?;
        let root = std::path::absolute(root).doing("find the cache")?;
        std::fs::create_dir_all(&root).map_err(|error| {
            let problem = format!("cannot create the cache {}: {error}", root.display());
            Error::unmet(problem, "set PLUGFEST_CACHE to a writable directory")
        })?;
        let channel = Channel::from_environment(&root)?;
        Ok(Self { root, channel })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Everything that the `local` cluster runs.
    pub async fn local_programs(&self, kubernetes: &Kubernetes) -> Result<Programs> {
        let names = [
            &["etcd"][..],
            &KUBERNETES_PROGRAMS,
            &runtime::PROGRAMS,
            &CNI_PLUGINS,
        ]
        .concat();
        // Collected first, because a closure that is held across an await is not provably Send.
        let paths = Vec::from_iter(
            names
                .iter()
                .map(|it| self.kubernetes_program(kubernetes, it)),
        );
        self.has_room(kubernetes)?;
        let paths = futures::future::try_join_all(paths).await?;
        Ok(names.into_iter().map(str::to_owned).zip(paths).collect())
    }

    /// So that nothing is changed where a file of the user's is in the way of one of them.
    fn has_room(&self, kubernetes: &Kubernetes) -> Result {
        let mut needed = vec![package::etcd(), package::cni_plugins()];
        if matches!(kubernetes, Kubernetes::Release(it) if it.to_string() == DEFAULT_RELEASE) {
            let names = [package::SERVER, package::NODE].into_iter();
            needed.extend(names.filter_map(package::pinned_kubernetes));
        }
        (needed.iter()).try_for_each(|it| it.entry(&self.root).find().map(drop))
    }

    /// kubectl, kubeadm, kube-proxy, or any one of the local programs.
    pub async fn kubernetes_program(&self, kubernetes: &Kubernetes, name: &str) -> Result<PathBuf> {
        match kubernetes {
            _ if name == "etcd" && HAS_PACKAGES => {
                self.program(&package::etcd(), "bin", name).await
            }
            _ if name == "etcd" => on_path(name).ok_or_else(|| no_package(name)),
            _ if CNI_PLUGINS.contains(&name) => self.cni_plugin(name).await,
            _ if runtime::PROGRAMS.contains(&name) => runtime::program(&self.root, name).await,
            Kubernetes::Directory(directory) => kubernetes::own_program(directory, name),
            Kubernetes::Release(_) if !HAS_PACKAGES => Err(no_package(name)),
            Kubernetes::Release(release) => {
                let holder = package::containing(name);
                let package = match package::pinned_kubernetes(holder) {
                    Some(package) if release.to_string() == DEFAULT_RELEASE => package,
                    _ => index::find(&self.root, &self.channel, holder, release).await?,
                };
                self.program(&package, "bin", name).await
            }
        }
    }

    /// Those that the channel has, from `old` to `new`. It must have these two.
    pub async fn releases(
        &self,
        old: &semver::Version,
        new: &semver::Version,
    ) -> Result<Vec<semver::Version>> {
        index::between(&self.root, &self.channel, [old, new]).await
    }

    pub async fn cni_plugin(&self, name: &str) -> Result<PathBuf> {
        if HAS_PACKAGES {
            return self.program(&package::cni_plugins(), "lib/cni", name).await;
        }
        // These come first, because `bridge` on PATH is usually iproute2's.
        let installed = CNI_DIRECTORIES.map(|directory| Path::new(directory).join(name));
        (installed.into_iter().find(|file| is_executable(file)))
            .or_else(|| on_path(name))
            .ok_or_else(|| no_package(name))
    }

    pub async fn coredns(&self) -> Result<PathBuf> {
        match HAS_PACKAGES {
            true => self.program(&package::coredns(), "bin", "coredns").await,
            false => on_path("coredns").ok_or_else(|| no_package("coredns")),
        }
    }

    /// From PATH, else from the cache.
    pub async fn kind(&self) -> Result<PathBuf> {
        match on_path("kind") {
            Some(kind) => Ok(kind),
            None if HAS_PACKAGES => self.program(&package::kind(), "bin", "kind").await,
            None => Err(no_package("kind")),
        }
    }

    async fn program(&self, package: &Package, directory: &str, name: &str) -> Result<PathBuf> {
        let unpacked = package.install(&self.root, &self.channel).await?;
        let program = unpacked.join(directory).join(name);
        match is_executable(&program) {
            true => Ok(program),
            false => Err(Error::unmet(
                format!("{} has no program named {name}", package.file),
                "take another release, or pass --kubernetes-dir",
            )),
        }
    }
}

fn locate(variable: impl Fn(&str) -> Option<OsString>, home: Option<PathBuf>) -> Result<PathBuf> {
    let path = |name| (variable(name).filter(|it| !it.is_empty())).map(PathBuf::from);
    // The XDG specification says to ignore a relative path.
    let shared = path("XDG_CACHE_HOME").filter(|it| it.is_absolute());
    let shared = shared.or(home.map(|home| home.join(".cache")));
    (path("PLUGFEST_CACHE").or(shared.map(|it| it.join("plugfest")))).ok_or_else(|| {
        let problem = "there is no home directory to keep downloads in";
        Error::unmet(problem, "set PLUGFEST_CACHE to a writable directory")
    })
}

fn no_package(name: &str) -> Error {
    let machine = std::env::consts::ARCH;
    Error::unmet(
        format!("{name} can be downloaded for x86_64 only, and this machine is {machine}"),
        "pass --kubernetes-dir, and put the other programs on PATH (CNI plugins in /opt/cni/bin)",
    )
}

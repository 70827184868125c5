//! Conda packages: the pinned ones, and how one gets into the cache.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::download::Channel;
use super::entry::{Entry, Found, State};
use super::kubernetes::DEFAULT_RELEASE;
use super::record::Record;
use super::scratch::Scratch;
use crate::error::{Doing, Error, Result};
use crate::progress::activity;
use crate::system;

pub const SERVER: &str = "kubernetes-server";
pub const NODE: &str = "kubernetes-node";
pub const CLIENT: &str = "kubernetes-client";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Package {
    pub file: String,
    pub sha256: String,
}

impl Package {
    pub fn new(file: &str, sha256: &str) -> Self {
        let (file, sha256) = (file.to_owned(), sha256.to_owned());
        Self { file, sha256 }
    }

    pub fn name(&self) -> &str {
        (self.file.trim_end_matches(".conda")).trim_end_matches(".tar.bz2")
    }

    pub fn entry(&self, root: &Path) -> Entry {
        Entry {
            root: root.to_owned(),
            name: self.name().to_owned(),
            recognise,
        }
    }

    /// Returns the directory that it is unpacked in.
    pub async fn install(&self, root: &Path, channel: &Channel) -> Result<PathBuf> {
        let make = |scratch: Scratch| async move {
            let archive = scratch.file(&self.file);
            self.verify(&channel.download(&self.file, &archive).await?)?;
            let _activity = activity(format!("unpacking {}", self.file));
            let doing = format!("unpack {}", self.file);
            // The thread owns `scratch`, so it cleans up even if this future is dropped.
            let unpack = move || {
                extract(&archive, &scratch.tree())
                    .doing(doing)
                    .map(|()| scratch)
            };
            system::blocking(unpack).await
        };
        self.entry(root).ensure(make).await
    }

    fn verify(&self, found: &str) -> Result {
        let Self { file, sha256 } = self;
        match found.eq_ignore_ascii_case(sha256) {
            true => Ok(()),
            false => Err(Error::unmet(
                format!("{file} has the wrong checksum: its SHA-256 is {found}, not {sha256}"),
                "try again; if a proxy or mirror alters it, set PLUGFEST_CHANNEL to another mirror",
            )),
        }
    }
}

/// A `.conda` file is a zip file of tar files, and the older kind is one tar file.
fn extract(archive: &Path, tree: &Path) -> io::Result<()> {
    let file = File::open(archive)?;
    if archive.extension().is_some_and(|it| it == "bz2") {
        return tar::Archive::new(bzip2::read::BzDecoder::new(file)).unpack(tree);
    }
    let mut zip = zip::ZipArchive::new(file)?;
    for index in 0..zip.len() {
        let member = zip.by_index(index)?;
        if member.name_raw().ends_with(b".tar.zst") {
            tar::Archive::new(zstd::Decoder::new(member)?).unpack(tree)?;
        }
    }
    Ok(())
}

/// By conda's own record of a package's files, which says nothing of their modes.
fn recognise(entry: &Entry) -> Option<Found> {
    #[derive(Deserialize)]
    struct Paths {
        paths: Vec<Listed>,
    }
    #[derive(Deserialize)]
    struct Listed {
        #[serde(rename = "_path")]
        path: PathBuf,
        sha256: Option<String>,
    }
    let info = |file| std::fs::read(entry.path().join("info").join(file)).ok();
    let Some(Paths { paths }) = info("paths.json").and_then(|it| serde_json::from_slice(&it).ok())
    else {
        let damage = State::Damaged("info/paths.json cannot be read".to_owned());
        return info("index.json").map(|_| Found::Judged(damage));
    };
    let files = paths.into_iter().filter_map(|it| {
        let is_a_program = it.path.starts_with("bin") || it.path.starts_with("lib/cni");
        Some((it.path, it.sha256?, is_a_program))
    });
    Some(Found::Recorded(Record::new(files)))
}

pub fn pinned() -> impl Iterator<Item = Package> {
    let kubernetes = [SERVER, NODE, CLIENT].map(pinned_kubernetes);
    kubernetes
        .into_iter()
        .flatten()
        .chain([etcd(), cni_plugins(), coredns(), kind()])
}

/// The package that has a program of Kubernetes.
pub fn containing(program: &str) -> &'static str {
    match program {
        "kubectl" => CLIENT,
        "kubelet" | "kubeadm" | "kube-proxy" => NODE,
        _ => SERVER,
    }
}

/// A package of the default release.
pub fn pinned_kubernetes(name: &str) -> Option<Package> {
    let sha256 = match name {
        SERVER => "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        NODE => "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
        CLIENT => "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        _ => return None,
    };
    let file = format!("{name}-{DEFAULT_RELEASE}-h6950dcc_0.conda");
    Some(Package::new(&file, sha256))
}

pub fn etcd() -> Package {
    let sha256 = "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4";
    Package::new("etcd-3.4.16-ha8f183a_0.tar.bz2", sha256)
}

pub fn cni_plugins() -> Package {
    let sha256 = "0bc7985c802700112d0e6de90bebf300518a7bf68d2767b5654ce7f90bc98245";
    Package::new("cni-plugins-1.3.0-ha8f183a_0.conda", sha256)
}

pub fn coredns() -> Package {
    let sha256 = "c08a38880c25d4e5ac2be81f308530d3be55a25b7ee6cbeea67552a449273c7e";
    Package::new("coredns-1.8.4-ha8f183a_0.tar.bz2", sha256)
}

pub fn kind() -> Package {
    let sha256 = "141b8dc353e84caa5e2d5bcf7ab82f72b984c0f2cd71cb7ba153376843b9a914";
    Package::new("kubernetes-kind-0.31.0-ha770c72_0.conda", sha256)
}

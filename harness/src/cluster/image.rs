//! Images, assembled from files on this machine, so that there is nothing to pull or build.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use serde_json::json;

use super::environment;
use crate::error::{Doing, Result};
use crate::system::{self, OWN_EXECUTABLE};

/// Where our executable is in its image.
pub const ENTRYPOINT: &str = "/plugfest";
/// Where the libraries are. The loader itself is where the executable expects it.
pub const LIBRARIES: &str = "/libraries";

/// The programs that KubeVirt's controller runs in a launcher and, through a shell, in an attachment
/// pod. The executable stands in for them under these names.
pub const LAUNCHER: &str = "/usr/bin/virt-launcher-monitor";
pub const HOLDER: [&str; 2] = ["/usr/bin/container-disk", "/bin/sh"];
/// As Go and Kubernetes name it.
pub const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") {
    "arm64"
} else {
    "amd64"
};

pub struct Image {
    layer: File,
    /// Of the layer, in hexadecimal.
    digest: String,
    /// Nothing for a static executable.
    loader: Option<PathBuf>,
    pub name: String,
}

impl Image {
    /// This executable and its libraries. With no arguments it sleeps, so it is a pod's sandbox too.
    pub fn of_this_executable(scratch: &Path) -> Result<Self> {
        let executable = PathBuf::from(format!("/proc/{}/exe", std::process::id()));
        let mut files = libraries_of(&executable)?;
        let loader = files.keys().find(|it| !it.starts_with(LIBRARIES)).cloned();
        // For the loop driver, where it runs in a pod.
        for name in ["mkfs.ext4", "e2fsck", "resize2fs"] {
            if let Some(program) = system::find_program(name) {
                files.extend(libraries_of(&program)?);
                files.insert(format!("/sbin/{name}").into(), program);
            }
        }
        files.insert(ENTRYPOINT.into(), OWN_EXECUTABLE.into());
        let (layer, digest) = pack(&files, scratch).doing("assemble our image")?;
        let name = format!("plugfest.test/plugfest:{}", &digest[..16]);
        Ok(Self {
            layer,
            digest,
            loader,
            name,
        })
    }

    /// Its files, as a tar archive.
    pub fn layer(&self) -> Result<File> {
        let layer = (&self.layer).rewind().and_then(|()| self.layer.try_clone());
        layer.doing("read our image")
    }

    /// Runs the executable from where the layer was unpacked, whatever libraries that system has.
    pub fn command_under(&self, root: &str) -> Vec<String> {
        let mut command = Vec::new();
        if let Some(loader) = &self.loader {
            command.push(format!("{root}{}", loader.display()));
            command.extend(["--library-path".to_owned(), format!("{root}{LIBRARIES}")]);
        }
        command.push(format!("{root}{ENTRYPOINT}"));
        command
    }

    /// Short, and different for every build.
    pub fn tag(&self) -> &str {
        &self.digest[..16]
    }

    /// In the format of `docker save`.
    pub fn save(&self, archive: &mut File) -> io::Result<()> {
        let config = json!({
            "architecture": ARCHITECTURE,
            "os": "linux",
            "config": {"Entrypoint": [ENTRYPOINT], "Cmd": ["internal", "pause"], "Env": [format!("LD_LIBRARY_PATH={LIBRARIES}")]},
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", self.digest)]},
        });
        let manifest =
            json!([{"Config": "config.json", "RepoTags": [self.name], "Layers": ["layer.tar"]}]);
        let mut archive = tar::Builder::new(archive);
        for (name, json) in [("config.json", config), ("manifest.json", manifest)] {
            let text = json.to_string();
            archive.append_data(&mut header(text.len() as u64), name, text.as_bytes())?;
        }
        (&self.layer).rewind()?;
        let size = self.layer.metadata()?.len();
        archive.append_data(&mut header(size), "layer.tar", &self.layer)?;
        archive.finish()
    }
}

/// The path in an image of each library that a program needs, and the file to put there.
pub fn libraries_of(program: &Path) -> Result<BTreeMap<PathBuf, PathBuf>> {
    // For a static executable or a script, ldd fails and lists nothing.
    let ldd = duct::cmd!(system::find_program("ldd").unwrap_or("ldd".into()), program);
    let ldd = ldd.full_env(environment::variables(&[environment::LIBRARY_PATH]));
    let ldd = ldd.stdin_null().stderr_null();
    let listing = ldd.unchecked().read().doing("run ldd")?;
    let paths = listing.lines().filter_map(|line| {
        let path = &line[line.find('/')?..line.rfind(" (")?];
        let inside = match line.split_once(" => ") {
            Some((name, _)) if !name.contains('/') => Path::new(LIBRARIES).join(name.trim()),
            Some((loader, _)) => loader.trim().into(),
            None => path.into(),
        };
        Some((inside, PathBuf::from(path)))
    });
    Ok(paths.collect())
}

fn pack(files: &BTreeMap<PathBuf, PathBuf>, scratch: &Path) -> io::Result<(File, String)> {
    let layer = tempfile::tempfile_in(scratch)?;
    let mut archive = tar::Builder::new(BufWriter::with_capacity(1 << 20, &layer));
    for (inside, source) in files {
        let source = File::open(source)?;
        let inside = inside.strip_prefix("/").unwrap_or(inside);
        archive.append_data(&mut header(source.metadata()?.len()), inside, source)?;
    }
    for name in HOLDER.into_iter().chain([LAUNCHER]) {
        let mut link = header(0);
        link.set_entry_type(tar::EntryType::Symlink);
        archive.append_link(&mut link, name.trim_start_matches('/'), ENTRYPOINT)?;
    }
    archive.into_inner()?.flush()?;
    (&layer).rewind()?;
    system::sha256(&layer).map(|digest| (layer, digest))
}

pub(super) fn header(size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_size(size);
    header.set_mode(0o755);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

//! A node's files, as the harness reads and writes them.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use base64::Engine;
use sha2::{Digest, Sha256};

use super::inspect::unless_gone;

/// How a probe reaches one of its node's paths, even from a pod that does not mount it.
pub fn on_the_node(path: &Path) -> PathBuf {
    Path::new("/proc/1/root").join(path.strip_prefix("/").unwrap_or(path))
}

/// Nothing if it cannot be read.
pub fn digest_of(path: &Path) -> Option<String> {
    Some(hex::encode(Sha256::digest(fs::read(path).ok()?)))
}

pub(super) fn append(path: &Path, base64: &str) -> io::Result<()> {
    let bytes = base64::engine::general_purpose::STANDARD.decode(base64);
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut options = File::options();
    let mut file = options.create(true).append(true).mode(0o755).open(path)?;
    file.write_all(&bytes.map_err(io::Error::other)?)
}

pub(super) fn remove(path: &Path) -> io::Result<()> {
    let removed = match path.is_dir() {
        true => fs::remove_dir_all(path),
        false => fs::remove_file(path),
    };
    unless_gone(removed).map(drop)
}

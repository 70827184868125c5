//! What an entry of the cache holds, by which we know it to be ours and whole. This is a stored format.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// In the entry's folder.
pub const RECORD: &str = "plugfest-entry.json";
const VERSION: u64 = 1;

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// Reads only the files that were touched since they were last read.
    Quick,
    Full,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    version: u64,
    pub files: BTreeMap<PathBuf, Content>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Content {
    sha256: String,
    is_a_program: bool,
    /// From when it last had that sum.
    stamp: Option<Stamp>,
}

/// Inode, size, and the time of the last change, which no program can set.
type Stamp = (u64, u64, i64, i64);

fn stamp(file: &Metadata) -> Option<Stamp> {
    Some((file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}

pub fn is_a_program(file: &Metadata) -> bool {
    file.mode() & 0o100 != 0
}

impl Record {
    /// From each file's path and SHA-256, and whether it is a program.
    pub fn new(files: impl IntoIterator<Item = (PathBuf, String, bool)>) -> Self {
        let content = |(path, sha256, is_a_program)| {
            let content = Content {
                sha256,
                is_a_program,
                stamp: None,
            };
            (path, content)
        };
        Self {
            version: VERSION,
            files: files.into_iter().map(content).collect(),
        }
    }

    /// Of a tree that was just made. It gives each part the usual mode, whatever the umask took.
    pub fn of_new(tree: &Path) -> io::Result<Self> {
        let (mut record, mut open) = (Self::new([]), vec![PathBuf::new()]);
        while let Some(path) = open.pop() {
            let (place, file) = (tree.join(&path), tree.join(&path).symlink_metadata()?);
            let is_a_program = file.is_file() && is_a_program(&file);
            if !file.is_symlink() {
                let is_executable = file.is_dir() || is_a_program;
                let mode = if is_executable { 0o755 } else { 0o644 };
                fs::set_permissions(&place, Permissions::from_mode(mode))?;
            }
            if file.is_dir() {
                for inner in fs::read_dir(&place)? {
                    open.push(path.join(inner?.file_name()));
                }
            } else if file.is_file() {
                let content = Content {
                    sha256: sha256(&place)?,
                    is_a_program,
                    stamp: stamp(&place.metadata()?),
                };
                record.files.insert(path, content);
            }
        }
        Ok(record)
    }

    /// Nothing if it is missing or damaged.
    pub fn read(entry: &Path) -> Result<Option<Self>> {
        let path = entry.join(RECORD);
        let shown = path.display();
        let json = fs::read(&path).unwrap_or_default();
        let json: serde_json::Value = serde_json::from_slice(&json).unwrap_or_default();
        match json["version"].as_u64() {
            Some(VERSION) | None => Ok(serde_json::from_value(json).ok()),
            Some(version) => Err(Error::unmet(
                format!("{shown} has version {version}, and this plugfest reads version {VERSION}"),
                "use a newer plugfest, or set PLUGFEST_CACHE to another directory",
            )),
        }
    }

    pub fn write(&self, entry: &Path) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(entry)?;
        io::Write::write_all(&mut draft, &serde_json::to_vec(self)?)?;
        (draft.as_file()).set_permissions(Permissions::from_mode(0o644))?;
        Ok(draft.persist(entry.join(RECORD)).map(drop)?)
    }

    /// It reads no file.
    pub fn is_untouched(&self, entry: &Path) -> bool {
        self.files.iter().all(|(path, content)| {
            (entry.join(path).metadata()).is_ok_and(|it| stamp(&it) == content.stamp)
        })
    }

    /// Returns each damaged file, with what is wrong with it. Only the others keep a stamp.
    pub fn check(&mut self, entry: &Path, depth: Depth) -> BTreeMap<PathBuf, String> {
        let mut damage = BTreeMap::new();
        for (path, content) in &mut self.files {
            let checked = content.check(&entry.join(path), depth);
            damage.extend(checked.err().map(|why| (path.clone(), why)));
        }
        damage
    }
}

impl Content {
    fn check(&mut self, path: &Path, depth: Depth) -> Result<(), String> {
        let unreadable = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => "is missing".to_owned(),
            _ => format!("cannot be read: {error}"),
        };
        let (before, file) = (self.stamp.take(), path.metadata().map_err(unreadable)?);
        if !file.is_file() {
            return Err("is not a file".to_owned());
        }
        let is_known = depth == Depth::Quick && stamp(&file) == before;
        if !is_known && sha256(path).map_err(unreadable)? != self.sha256 {
            return Err("was cut short or altered".to_owned());
        }
        if self.is_a_program && !is_a_program(&file) {
            return Err("is no longer executable".to_owned());
        }
        self.stamp = stamp(&file);
        Ok(())
    }
}

fn sha256(path: &Path) -> io::Result<String> {
    crate::system::sha256(File::open(path)?)
}

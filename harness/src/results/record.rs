//! The record of what plugfest wrote in a folder of results. A file is ours only while it has the
//! content that the record gives, so one that the user has edited or replaced is the user's.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::system::sha256;

pub const RECORD_FILE: &str = ".plugfest-results";
const VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("{RECORD_FILE} has format version {0}, which needs a newer plugfest")]
    Version(u32),
    #[error("{RECORD_FILE} is damaged, or is not plugfest's")]
    Damaged(#[from] serde_json::Error),
    #[error("cannot read {RECORD_FILE}")]
    Io(#[from] io::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Extent {
    Whole,
    /// More is being appended, and a killed run cannot say how much.
    Start,
}

/// One line. This is a stored format.
#[derive(Debug, Serialize, Deserialize)]
struct Entry {
    version: u32,
    path: String,
    extent: Extent,
    bytes: u64,
    sha256: String,
}

pub struct Record {
    root: PathBuf,
    /// The last two for each file: an entry is saved before its file takes the place of the old one.
    entries: BTreeMap<String, Vec<Entry>>,
    is_on_disk: bool,
}

impl Record {
    pub fn empty(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            entries: BTreeMap::new(),
            is_on_disk: false,
        }
    }

    pub fn read(root: &Path) -> Result<Option<Self>, Unreadable> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = root.join(RECORD_FILE);
        let text = match path.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Ok(it) if !it.is_file() => Err(io::Error::other("it is no plain file")),
            _ => fs::read_to_string(path),
        }?;
        let mut record = Self::empty(root);
        for line in text.lines() {
            match serde_json::from_str(line) {
                Ok(Versioned { version: VERSION }) => record.insert(serde_json::from_str(line)?),
                Ok(Versioned { version }) => return Err(Unreadable::Version(version)),
                // A full disk cut it short, so its file was never written.
                Err(error) if error.is_eof() => {}
                Err(error) => return Err(error.into()),
            }
        }
        record.is_on_disk = true;
        Ok(Some(record))
    }

    fn insert(&mut self, entry: Entry) {
        let entries = self.entries.entry(entry.path.clone()).or_default();
        let previous = entries.pop().filter(|it| it.extent == Extent::Whole);
        *entries = previous.into_iter().chain([entry]).collect();
    }

    pub fn owns(&self, path: &str) -> bool {
        let file = self.root.join(path);
        let (Some(entries), Ok(found)) = (self.entries.get(path), file.symlink_metadata()) else {
            return false;
        };
        let fits = |it: &Entry| {
            let start = || sha256(File::open(&file)?.take(it.bytes));
            (it.extent == Extent::Start || it.bytes == found.len())
                && start().is_ok_and(|digest| digest == it.sha256)
        };
        obstacle_above(&self.root, path).is_none() && found.is_file() && entries.iter().any(fits)
    }

    /// Our files at or under `path`. An empty one means all.
    pub fn files_in(&self, path: &str) -> Vec<String> {
        let paths = (self.entries.range(path.to_owned()..).map(|it| it.0))
            .take_while(|it| it.starts_with(path))
            .filter(|it| Path::new(it).starts_with(path) && self.owns(it));
        paths.cloned().collect()
    }

    /// Notes that `path` has, or is about to have, what is in `content` now.
    pub fn add(&mut self, path: &str, content: &Path, extent: Extent) -> io::Result<()> {
        let entry = Entry::of(path, content, extent)?;
        let unsaved = (self.entries.values().flatten()).filter(|_| !self.is_on_disk);
        let lines = lines(unsaved.chain([&entry]))?;
        let mut options = File::options();
        let file = options.append(true).create(true);
        // In one write, since each test process appends to the same record.
        file.open(self.root.join(RECORD_FILE))?.write_all(&lines)?;
        self.is_on_disk = true;
        self.insert(entry);
        Ok(())
    }

    /// Takes a file as it is for ours. That is saved with the next one that is added.
    pub fn adopt(&mut self, path: &str) {
        let file = self.root.join(path);
        if file.is_file()
            && let Ok(entry) = Entry::of(path, &file, Extent::Whole)
        {
            self.insert(entry);
        }
    }

    /// For this command only.
    pub fn disown(&mut self, path: &str) {
        self.entries.remove(path);
    }

    /// Drops the entries of files that are gone. No other process may be using the record.
    pub fn compact(&mut self) -> io::Result<()> {
        self.entries.retain(|it, _| self.root.join(it).exists());
        let path = self.root.join(RECORD_FILE);
        let mut file = tempfile::NamedTempFile::with_prefix_in(RECORD_FILE, &self.root)?;
        file.as_file()
            .set_permissions(path.metadata()?.permissions())?;
        file.write_all(&lines(self.entries.values().flatten())?)?;
        file.persist(path)?;
        Ok(())
    }
}

impl Entry {
    fn of(path: &str, content: &Path, extent: Extent) -> io::Result<Self> {
        let file = File::open(content)?;
        Ok(Self {
            version: VERSION,
            path: path.to_owned(),
            extent,
            bytes: file.metadata()?.len(),
            sha256: sha256(file)?,
        })
    }
}

/// Whether plugfest wrote this file under `root`. Without a record, any file may be its own.
pub fn may_be_ours(root: &Path, file: &Path) -> bool {
    let inside = file.strip_prefix(root).ok().and_then(Path::to_str);
    let record = Record::read(root).ok().flatten();
    record
        .zip(inside)
        .is_none_or(|(record, it)| record.owns(it))
}

/// Each begins with the line break, so that none is joined to a line that was cut short.
fn lines<'a>(entries: impl Iterator<Item = &'a Entry>) -> io::Result<Vec<u8>> {
    let mut lines = Vec::new();
    for entry in entries {
        lines.push(b'\n');
        serde_json::to_writer(&mut lines, entry)?;
    }
    Ok(lines)
}

/// What stands where `path` needs a folder. A link is one such, since it could lead out of `root`.
pub fn obstacle_above(root: &Path, path: &str) -> Option<PathBuf> {
    let path = Path::new(path);
    if !(path.components()).all(|it| matches!(it, Component::Normal(_))) {
        return Some(path.to_owned());
    }
    let folders = path.ancestors().skip(1);
    (folders.filter(|it| !it.as_os_str().is_empty()))
        .map(|it| root.join(it))
        .find(|it| it.symlink_metadata().is_ok_and(|it| !it.is_dir()))
}

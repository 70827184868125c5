//! A folder of results. All that is written or removed there goes through this, and so through its record.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::migration;
use super::record::{Extent, RECORD_FILE, Record, obstacle_above};
use crate::console::{mention, warn};
use crate::error::{Doing, Error, Result};
use crate::report::{EXPLORE_FILE, FOUND, JSON_FILE, RANDOM, REPORT_FILES};
use crate::system::{lock, random_hex};

/// No later command empties these.
const LASTING: [&str; 3] = [EXPLORE_FILE, FOUND, RANDOM];

pub struct Folder {
    root: PathBuf,
    /// Each file is written under this name first, so that a kill or a full disk leaves no half of it.
    partial: String,
    state: Mutex<State>,
    locked: File,
}

struct State {
    record: Record,
    /// An earlier command's files, which go when this one begins.
    outdated: Vec<String>,
    has_begun: bool,
    had_a_report: bool,
}

impl Folder {
    /// Keeps other commands out until it is dropped.
    pub fn reserve(out: &Path) -> Result<Self> {
        let locked = open(out)?;
        if !lock_alone(&locked) {
            let error = io::Error::other("another run is writing there");
            return Err(unusable(out, error));
        }
        Self::read(out, locked, &[], true)
    }

    /// For these trials as tests, each of which may have a process of its own.
    pub fn share(out: &Path, trials: &[&str]) -> Result<Self> {
        let locked = open(out)?;
        let is_alone = lock_alone(&locked);
        if !is_alone && locked.try_lock_shared().is_err() {
            mention(format_args!(
                "waiting for the run that is writing to {}",
                out.display()
            ));
            let _ = locked.lock_shared();
        }
        let folder = Self::read(out, locked, trials, is_alone)?;
        let _ = folder.locked.lock_shared();
        Ok(folder)
    }

    fn read(out: &Path, locked: File, trials: &[&str], is_alone: bool) -> Result<Self> {
        let mut record = Record::read(out).map_err(|it| unusable(out, it))?;
        if let Some(record) = record.as_mut().filter(|_| is_alone) {
            record.compact().map_err(|it| unusable(out, it))?;
        }
        let record = record.unwrap_or_else(|| migration::record_of(out, trials));
        let state = State {
            had_a_report: record.owns(JSON_FILE) || record.owns(EXPLORE_FILE),
            record,
            outdated: Vec::new(),
            has_begun: false,
        };
        Ok(Self {
            root: out.to_owned(),
            partial: format!("{RECORD_FILE}.{}", random_hex(4)?),
            state: state.into(),
            locked,
        })
    }

    pub fn path(&self) -> &Path {
        &self.root
    }

    /// Whether anything has this name, ours or not.
    pub fn has(&self, path: &str) -> bool {
        self.root.join(path).symlink_metadata().is_ok()
    }

    pub fn has_results(&self) -> bool {
        !lock(&self.state).record.files_in("").is_empty()
    }

    pub fn owns(&self, file: &str) -> bool {
        lock(&self.state).record.owns(file)
    }

    /// What of the user's would be lost or followed if this file were written.
    fn obstacle(&self, file: &str) -> Option<PathBuf> {
        let own_name = || (self.has(file) && !self.owns(file)).then(|| self.root.join(file));
        obstacle_above(&self.root, file).or_else(own_name)
    }

    pub fn may_write(&self, file: &str) -> bool {
        self.obstacle(file).is_none()
    }

    pub fn must_allow(&self, files: impl IntoIterator<Item = impl AsRef<str>>) -> Result {
        let obstacles = (files.into_iter()).filter_map(|it| self.obstacle(it.as_ref()));
        let mut obstacles = Vec::from_iter(obstacles.map(|it| it.display().to_string()));
        obstacles.dedup();
        match obstacles.is_empty() {
            true => Ok(()),
            false => Err(Error::Usage(format!(
                "these files of yours are where the results would go:\n    {}\n  \
                 remedy: move them, or choose another --out",
                obstacles.join("\n    ")
            ))),
        }
    }

    /// Keeps a command's own inputs from being replaced. Returns whether any is among the results.
    pub fn protect<'a>(&self, inputs: impl IntoIterator<Item = &'a Path>) -> bool {
        let (record, root) = (&mut lock(&self.state).record, self.root.canonicalize());
        let mut is_among_results = false;
        for input in inputs.into_iter().flat_map(Path::canonicalize) {
            let inside = root.iter().find_map(|it| input.strip_prefix(it).ok());
            let Some(file) = inside.and_then(Path::to_str) else {
                continue;
            };
            let folder = file.rsplit_once('/').map_or(file, |it| it.0);
            is_among_results |= LASTING.contains(&folder) || !record.files_in(folder).is_empty();
            record.disown(file);
        }
        is_among_results
    }

    /// Has [`begin`](Self::begin) remove the last command's results, so that none is taken for this
    /// one's. If this one has an input among them, only their reports go.
    pub fn replace_results<'a>(&self, inputs: impl IntoIterator<Item = &'a Path>) {
        let starts_from_them = self.protect(inputs);
        let state = &mut *lock(&self.state);
        state.outdated = state.record.files_in("");
        state.outdated.retain(|file| match starts_from_them {
            true => REPORT_FILES.contains(&&**file),
            false => !LASTING.iter().any(|it| Path::new(file).starts_with(it)),
        });
    }

    /// The command has results of its own from now on. Until then, it has removed nothing.
    pub fn begin(&self) -> Result {
        let state = &mut *lock(&self.state);
        state.has_begun = true;
        let outdated = std::mem::take(&mut state.outdated);
        let mut still_ours = outdated.iter().filter(|it| state.record.owns(it));
        still_ours.try_for_each(|it| self.remove_file(it))
    }

    pub fn has_begun(&self) -> bool {
        lock(&self.state).has_begun
    }

    /// It stays as it is until this command begins.
    pub fn holds_an_earlier_report(&self) -> bool {
        let state = lock(&self.state);
        state.had_a_report && !state.has_begun
    }

    /// Writes a command's reports, unless it never began and they would replace real results.
    pub fn conclude(&self, write: impl FnOnce() -> Result) -> Result {
        if !self.holds_an_earlier_report() {
            return write();
        }
        let out = self.root.display();
        warn(format_args!(
            "no trial began, so {out} still has the results of an earlier run"
        ));
        Ok(())
    }

    /// For a report that this command has read, and carries on.
    pub fn adopt(&self, report: &str) {
        let state = &mut *lock(&self.state);
        state.record.adopt(report);
        state.had_a_report = true;
    }

    /// Removes our files at or under `path`.
    pub fn remove(&self, path: &str) -> Result {
        let files = lock(&self.state).record.files_in(path);
        files.iter().try_for_each(|it| self.remove_file(it))
    }

    fn remove_file(&self, file: &str) -> Result {
        let path = self.root.join(file);
        fs::remove_file(&path).doing(format!("remove {}", path.display()))?;
        for (end, _) in file.rmatch_indices('/') {
            // A folder stays while anything is in it.
            let _ = fs::remove_dir(self.root.join(&file[..end]));
        }
        Ok(())
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) -> Result {
        self.write_with(file, |it| it.write_all(content.as_ref()))
    }

    /// `write` must not use this folder.
    pub fn write_with(
        &self,
        file: &str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result {
        self.create(file, Extent::Whole, write).map(drop)
    }

    pub fn write_log(&self, folder: &str, name: &str, log: &str) -> Result {
        let names = (1..=u8::MAX).map(|number| match number {
            1 => format!("{folder}/{name}.log"),
            _ => format!("{folder}/{name}.{number}.log"),
        });
        let free = names.clone().find(|it| self.may_write(it));
        self.write(&free.or(names.min()).unwrap_or_default(), log)
    }

    /// A file that goes on growing, until it is [sealed](Self::seal).
    pub fn start(
        &self,
        file: &str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<File> {
        self.create(file, Extent::Start, write)
    }

    pub fn seal(&self, file: &str) -> Result {
        let (record, path) = (&mut lock(&self.state).record, self.root.join(file));
        (record.add(file, &path, Extent::Whole)).doing(format!("record {}", path.display()))
    }

    fn create(
        &self,
        file: &str,
        extent: Extent,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<File> {
        self.must_allow([file])?;
        let (path, partial) = (self.root.join(file), self.root.join(&self.partial));
        // A program can log a credential that plugfest does not know of.
        let mode = if file.ends_with(".log") { 0o600 } else { 0o666 };
        let record = &mut lock(&self.state).record;
        let create = || {
            let mut options = File::options();
            let made = (options.write(true).create_new(true).mode(mode)).open(&partial)?;
            if !record.owns(&self.partial) {
                record.add(&self.partial, &partial, Extent::Start)?;
            }
            let mut made = io::BufWriter::new(made);
            write(&mut made)?;
            let made = made.into_inner()?;
            record.add(file, &partial, extent)?;
            path.parent().map(fs::create_dir_all).transpose()?;
            fs::rename(&partial, &path).map(|()| made)
        };
        (create().inspect_err(|_| drop(fs::remove_file(&partial))))
            .doing(format!("write {}", path.display()))
    }
}

fn open(out: &Path) -> Result<File> {
    let open = || {
        fs::create_dir_all(out)?;
        tempfile::tempfile_in(out)?;
        File::open(out)
    };
    open().map_err(|it| unusable(out, it))
}

/// Some network filesystems lock no folder, which is no reason to refuse them.
fn lock_alone(folder: &File) -> bool {
    !matches!(folder.try_lock(), Err(fs::TryLockError::WouldBlock))
}

fn unusable(out: &Path, error: impl std::error::Error + 'static) -> Error {
    Error::Usage(format!(
        "cannot write results to {}: {}; choose another --out",
        out.display(),
        plugfest_contract::explain(&error)
    ))
}

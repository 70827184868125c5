//! The folder of results.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Report, Statement, VERSION, junit, markdown, page};
use crate::console::warn;
use crate::error::{Doing, Error, Result};

pub const JSON_FILE: &str = "report.json";
pub const HISTORY_FILE: &str = "history.jsonl";
/// Has a folder for each cluster of the run. No trial's folder has such a name.
pub const STORAGE_LOGS: &str = "storage_logs";
const JUNIT_FILE: &str = "junit.xml";
pub(super) const STATEMENT_FILE: &str = "conformance.md";
const PAGE_FILE: &str = "index.html";
/// All that is beside the trials' folders.
pub const FILES: [&str; 4] = [JSON_FILE, JUNIT_FILE, STATEMENT_FILE, PAGE_FILE];
const LONGEST_FOLDER: usize = 120;
const LARGEST_REPORT: u64 = 256 << 20;

/// A name that every system and every CI service's artifact store takes. No two trials share one.
pub fn folder_of(trial: &str) -> String {
    let is_plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
    let parts = trial
        .split("::")
        .map(|part| part.replace(|it| !is_plain(it), "_"));
    let name: String = parts
        .collect::<Vec<_>>()
        .join(".")
        .chars()
        .take(LONGEST_FOLDER)
        .collect();
    match name.replace('.', "::") == trial {
        true => name,
        false => format!("{name}.{}", hex::encode(&Sha256::digest(trial)[..3])),
    }
}

/// Keeps other runs out of the folder until it is dropped.
pub struct Reservation {
    _locked: fs::File,
}

/// Removes an earlier run's results, so that none is taken for this run's, and nothing else.
pub fn prepare(out: &Path) -> Result<Reservation> {
    let clear = || {
        fs::create_dir_all(out)?;
        let folder = fs::File::open(out)?;
        // Some network filesystems lock no folder, which is no reason to refuse them.
        if let Err(fs::TryLockError::WouldBlock) = folder.try_lock() {
            return Err(io::Error::other("another run is writing there"));
        }
        for entry in fs::read_dir(out)? {
            let entry = entry?;
            if entry.file_type()?.is_dir()
                && crate::history::read(&entry.path().join(HISTORY_FILE)).is_ok()
            {
                clear_trial(&entry.path())?;
            } else if FILES.iter().any(|it| entry.file_name() == *it)
                && !is_a_foreign_page(&entry.path())
            {
                fs::remove_file(entry.path())?;
            }
        }
        for cluster in fs::read_dir(out.join(STORAGE_LOGS)).into_iter().flatten() {
            let cluster = cluster?;
            if cluster.file_type()?.is_dir() {
                clear_trial(&cluster.path())?;
            }
        }
        tempfile::tempfile_in(out).map(|_| Reservation { _locked: folder })
    };
    clear().map_err(|error: io::Error| {
        Error::Usage(format!(
            "cannot write results to {}: {error}; choose another --out",
            out.display()
        ))
    })
}

/// The name is too common to be taken for ours.
fn is_a_foreign_page(path: &Path) -> bool {
    let ours = page::HEAD.lines().next().unwrap_or_default();
    let start = |file| io::read_to_string(io::Read::take(file, ours.len() as u64));
    path.ends_with(PAGE_FILE)
        && path.symlink_metadata().is_ok()
        && !(fs::File::open(path).and_then(start)).is_ok_and(|it| ours.starts_with(&it))
}

fn clear_trial(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.ends_with(HISTORY_FILE)
            || path.ends_with("scenario.yaml")
            || path.extension().is_some_and(|it| it == "log")
        {
            fs::remove_file(path)?;
        }
    }
    // It stays if the user has put something into it.
    let _ = fs::remove_dir(folder);
    Ok(())
}

/// A kill or a full disk leaves what was there, and never half a report.
fn replace(
    path: &Path,
    write: impl FnOnce(&mut io::BufWriter<fs::File>) -> io::Result<()>,
) -> Result {
    let partial = path.with_added_extension("partial");
    let replace = || {
        let mut file = io::BufWriter::new(fs::File::create(&partial)?);
        write(&mut file).and_then(|()| file.flush())?;
        fs::rename(&partial, path)
    };
    (replace().inspect_err(|_| drop(fs::remove_file(&partial))))
        .doing(format!("write {}", path.display()))
}

impl Report {
    pub fn write(&self, out: &Path) -> Result {
        /// The statement is never read back, but always derived anew.
        #[derive(Serialize)]
        struct Stored<'a> {
            #[serde(flatten)]
            report: &'a Report,
            #[serde(skip_serializing_if = "Option::is_none")]
            conformance: Option<Statement<'a>>,
        }
        let stored = Stored {
            report: self,
            conformance: Statement::of(self),
        };
        let json = serde_json::to_string_pretty(&stored).doing("put the report into JSON")? + "\n";
        let statement = (stored.conformance).map(|it| (STATEMENT_FILE, markdown::render(&it)));
        let files = [(JSON_FILE, json), (JUNIT_FILE, junit::render(self)?)];
        for (file, content) in files.into_iter().chain(statement) {
            replace(&out.join(file), |it| it.write_all(content.as_bytes()))?;
        }
        let path = out.join(PAGE_FILE);
        if is_a_foreign_page(&path) {
            warn(format_args!(
                "{} is not plugfest's, and is left as it is",
                path.display()
            ));
            return Ok(());
        }
        replace(&path, |it| page::write(it, self, out))
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(JSON_FILE);
        let text = match fs::metadata(&path) {
            Ok(it) if !it.is_file() => Err(io::Error::other("it is no plain file")),
            Ok(it) if it.len() > LARGEST_REPORT => Err(io::Error::other("it is over 256 MiB")),
            _ => fs::read_to_string(&path),
        };
        let text = text.map_err(|error| {
            let (folder, path) = (folder.display(), path.display());
            Error::Usage(format!(
                "{folder} is not the --out of a run that has ended: cannot read {path}: {error}"
            ))
        })?;
        Self::parse(&text)
            .map_err(|why| Error::Usage(format!("cannot read {}: {why}", path.display())))
    }

    fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let text = text.trim_start_matches('\u{feff}');
        let not_a_report = |error| format!("it is not a report of plugfest's ({error})");
        match serde_json::from_str(text).map_err(not_a_report)? {
            Versioned { version: VERSION } => serde_json::from_str(text).map_err(not_a_report),
            Versioned { version } => {
                Err(format!("format version {version} needs a newer plugfest"))
            }
        }
    }
}

//! The folder of results.

use std::fs;
use std::io;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::{Report, junit};
use crate::error::{Doing, Error, Result};

pub const JSON_FILE: &str = "report.json";
pub const HISTORY_FILE: &str = "history.jsonl";
/// Has a folder for each cluster of the run. No trial's folder has such a name.
pub const STORAGE_LOGS: &str = "storage_logs";
const JUNIT_FILE: &str = "junit.xml";
const LONGEST_FOLDER: usize = 120;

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

/// Removes an earlier run's results, so that none is taken for this run's, and nothing else.
pub fn prepare(out: &Path) -> Result {
    let clear = || {
        fs::create_dir_all(out)?;
        for entry in fs::read_dir(out)? {
            let entry = entry?;
            if entry.file_type()?.is_dir()
                && crate::history::read(&entry.path().join(HISTORY_FILE)).is_ok()
            {
                clear_trial(&entry.path())?;
            } else if [JSON_FILE, JUNIT_FILE]
                .iter()
                .any(|it| entry.file_name() == *it)
            {
                fs::remove_file(entry.path())?;
            }
        }
        for cluster in fs::read_dir(out.join(STORAGE_LOGS)).into_iter().flatten() {
            clear_trial(&cluster?.path())?;
        }
        tempfile::tempfile_in(out).map(drop)
    };
    clear().map_err(|error: io::Error| {
        Error::Usage(format!(
            "cannot write results to {}: {error}; choose another --out",
            out.display()
        ))
    })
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

impl Report {
    pub fn write(&self, out: &Path) -> Result {
        let json = serde_json::to_string_pretty(self).doing("put the report into JSON")? + "\n";
        for (file, content) in [(JSON_FILE, json), (JUNIT_FILE, junit::render(self)?)] {
            let path = out.join(file);
            fs::write(&path, content).doing(format!("write {}", path.display()))?;
        }
        Ok(())
    }
}

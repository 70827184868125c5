//! Finds the scenario files in a folder. What could be a scenario and is not taken for one is named.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::console::mention;
use crate::document::{self, Node};
use crate::error::Result;
use crate::history;
use crate::report::{EXPLORE_FILE, FOUND, HISTORY_FILE, JSON_FILE, RANDOM, Report, SCENARIO_FILE};
use crate::results::{self, RECORD_FILE};
use crate::system::lock;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub(super) enum Why {
    #[strum(to_string = "plugfest's results in")]
    Results,
    #[strum(to_string = "hidden:")]
    Hidden,
    #[strum(to_string = "a link that leads nowhere:")]
    Dangling,
    #[strum(to_string = "not a scenario:")]
    NoScenario,
    #[strum(to_string = "not named .yaml, .yml or .json:")]
    Misnamed,
}

#[derive(Default)]
pub(super) struct Found {
    pub files: Vec<PathBuf>,
    pub left_out: BTreeMap<Why, BTreeSet<PathBuf>>,
    /// With links resolved, since they can make a folder contain itself.
    searched: BTreeSet<PathBuf>,
}

#[derive(Clone, Copy)]
enum Place<'a> {
    Named,
    Below,
    /// Directly in this folder of results.
    InResults(&'a Path),
}

/// What the user names is always read, whatever it is called and wherever it is.
pub(super) fn find(path: &Path) -> Result<Found> {
    let mut found = Found::default();
    match path.is_dir() {
        true => found.search(path, Place::Named)?,
        false => found.files.push(path.to_owned()),
    }
    Ok(found)
}

impl Found {
    /// Each line once, though a command may search a folder twice.
    pub fn mention_what_is_left_out(&self) {
        static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        for (why, paths) in &self.left_out {
            let names: Vec<_> = paths.iter().map(|it| name_of(it)).collect();
            let line = format!("left out, {why} {}", names.join(", "));
            if lock(&SAID).insert(line.clone()) {
                mention(line);
            }
        }
    }

    fn leave_out(&mut self, why: Why, path: &Path) {
        self.left_out.entry(why).or_default().insert(path.into());
    }

    /// The user's own files in a folder of results, as after `--out .`, are read like any others.
    fn search(&mut self, folder: &Path, place: Place) -> Result {
        let failed = |error| document::Unreadable::new(folder, error);
        if !self.searched.insert(folder.canonicalize().map_err(failed)?) {
            return Ok(());
        }
        let reports = reports_in(folder);
        let below = match reports.is_empty() {
            true => Place::Below,
            false => Place::InResults(folder),
        };
        let entries = fs::read_dir(folder).map_err(failed)?;
        let paths = entries.map(|it| Ok(it?.path())).collect::<Result<_, _>>();
        let paths: BTreeSet<_> = paths.map_err(failed)?;
        for path in &paths {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let extension = name.rsplit_once('.').unwrap_or_default().1;
            let is_named_so = EXTENSIONS.contains(&&*extension.to_lowercase());
            let is_hidden = name.starts_with('.');
            if reports.contains(&&*name) {
                self.leave_out(Why::Results, folder);
            } else if let Some(results) = results_with(path, folder, place) {
                self.leave_out(Why::Results, results);
            } else if is_hidden && (is_named_so || path.is_dir()) {
                self.leave_out(Why::Hidden, path);
            } else if path.is_dir() {
                self.search(path, below)?;
            } else if name == JSON_FILE && !looks_like_a_scenario(path) {
                self.leave_out(Why::NoScenario, path);
            } else if is_named_so {
                self.files.push(path.clone());
            } else if let Err(error) = path.metadata() {
                // It may have been a folder of scenarios.
                if !path.is_symlink() {
                    return Err(document::Unreadable::new(path, error).into());
                }
                self.leave_out(Why::Dangling, path);
            } else if looks_like_a_scenario(path) {
                self.leave_out(Why::Misnamed, path);
            }
        }
        Ok(())
    }
}

/// The files that show a folder to be one of results. Those of the first release have no record.
fn reports_in(folder: &Path) -> Vec<&'static str> {
    let is_explored = has_keys(&folder.join(EXPLORE_FILE), ["runs", "findings"]);
    let reports = [
        (RECORD_FILE, folder.join(RECORD_FILE).is_file()),
        (JSON_FILE, Report::read(folder).is_ok()),
        (EXPLORE_FILE, is_explored),
    ];
    Vec::from_iter(reports.into_iter().filter(|it| it.1).map(|it| it.0))
}

/// The folder of results to name, if plugfest wrote this scenario, which is in `folder`.
fn results_with<'a>(path: &Path, folder: &'a Path, place: Place<'a>) -> Option<&'a Path> {
    let history = folder.join(HISTORY_FILE);
    let is_a_copy =
        || path.ends_with(SCENARIO_FILE) && history.is_file() && history::read(&history).is_ok();
    let is_explored = |results| {
        [FOUND, RANDOM].iter().any(|it| folder.ends_with(it)) && results::may_be_ours(results, path)
    };
    match place {
        Place::Named => None,
        // Tests write no report, and a killed run has none.
        Place::Below => is_a_copy().then_some(folder),
        Place::InResults(results) => (is_a_copy() || is_explored(results)).then_some(results),
    }
}

fn looks_like_a_scenario(path: &Path) -> bool {
    has_keys(path, ["version", "steps"])
}

fn has_keys(path: &Path, keys: [&str; 2]) -> bool {
    root_of(path).is_some_and(|root| keys.iter().all(|key| root.get(key).is_some()))
}

fn root_of(path: &Path) -> Option<Node> {
    let bytes = path.is_file().then(|| document::read_file(path))?.ok()?;
    document::parse(&document::decode("", &bytes).ok()?).ok()
}

/// A byte that is not UTF-8 is written like `\xe9`, so that two names that differ there stay two.
pub(super) fn name_of(path: &Path) -> String {
    let mut name = String::new();
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        let _ = write!(name, "{}{}", chunk.valid(), chunk.invalid().escape_ascii());
    }
    name
}

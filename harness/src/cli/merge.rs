//! `plugfest merge`. It only ever makes new files, and believes no path that a report gives.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::console::{complain, say, warn};
use crate::error::{Doing, Error, Exit, Result};
use crate::report::{self, HISTORY_FILE, Outcome, Report, STORAGE_LOGS, Statement, terminal};
use crate::results::{Folder, write_reports};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The --out folder of each shard
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// The folder for the merged results. Nothing in it is overwritten.
    #[arg(long, env = "PLUGFEST_OUT", value_name = "DIR")]
    #[arg(default_value = "plugfest-out")]
    out: PathBuf,
}

/// A folder in a shard, and its name in the merged results.
type Move = (PathBuf, String);

pub fn run(Options { folders, out }: &Options) -> Result<Exit> {
    let (mut shards, mut moves, mut logs) = (Vec::new(), Vec::new(), Vec::new());
    for folder in folders {
        let mut report = Report::read(folder)?;
        moves.extend(find_trials(folder, &mut report)?);
        logs.extend(storage_logs(folder));
        shards.push((folder.display().to_string(), report));
    }
    let report = report::merge(&shards)?;
    let names = (1..).map(|number| format!("{STORAGE_LOGS}/{number}"));
    moves.extend(logs.into_iter().zip(names));
    make_room(out, folders, &moves)?;
    let results = Folder::reserve(out)?;
    results.must_allow(moves.iter().map(|it| &it.1))?;
    results.begin()?;
    for (from, name) in &moves {
        copy(from, name, &results)?;
    }
    write_reports(&results, "", &report)?;
    say(terminal::failures(&report, out, None, |_| None));
    if let Some(statement) = Statement::of(&report).filter(|_| report.tests_a_profile()) {
        say(terminal::statement(&statement, out));
    }
    say(terminal::summary(&report));
    let doubts = doubts(&report);
    doubts.iter().for_each(complain);
    Ok(match report.exit() {
        Exit::Passed if !doubts.is_empty() => Exit::Inconclusive,
        exit => exit,
    })
}

fn doubts(report: &Report) -> Vec<String> {
    let Some(scope) = &report.scope else {
        let doubt = "these reports do not say what was to be run, so a shard may be missing";
        return vec![doubt.to_owned()];
    };
    let missing = scope.other_shards.first_key_value().map(|(first, _)| {
        let count = scope.other_shards.len();
        format!("a shard is missing, with {count} of the trials, among them {first}")
    });
    missing.into_iter().chain(scope.doubts().cloned()).collect()
}

/// A trial whose folder was not kept loses its history, so that no path in the result dangles.
fn find_trials(folder: &Path, report: &mut Report) -> Result<Vec<Move>> {
    let (mut moves, mut lost) = (Vec::new(), 0);
    let mut find = |outcome: &mut Outcome| -> Result {
        if outcome.history.is_none() {
            return Ok(());
        }
        let name = outcome.folder().map(str::to_owned).ok_or_else(|| {
            let (folder, trial) = (folder.display(), report::harmless(&outcome.name));
            Error::Usage(format!(
                "the report in {folder} puts the history of `{trial}` outside that trial's folder"
            ))
        })?;
        let from = folder.join(&name);
        let kind = |path: &Path| fs::symlink_metadata(path).map(|it| it.file_type());
        if kind(&from).is_ok_and(|it| it.is_dir())
            && kind(&from.join(HISTORY_FILE)).is_ok_and(|it| it.is_file())
        {
            moves.push((from, name));
        } else {
            outcome.history = None;
            lost += 1;
        }
        Ok(())
    };
    for outcome in &mut report.results {
        find(outcome)?;
        outcome.other_attempts.iter_mut().try_for_each(&mut find)?;
    }
    if lost > 0 {
        let folder = folder.display();
        warn(format!(
            "{folder} lacks the history of {lost} of its trials"
        ));
    }
    Ok(moves)
}

/// One for each cluster of a shard.
fn storage_logs(folder: &Path) -> BTreeSet<PathBuf> {
    let is_a_folder = |path: &PathBuf| fs::symlink_metadata(path).is_ok_and(|it| it.is_dir());
    let logs = Some(folder.join(STORAGE_LOGS)).filter(is_a_folder);
    let entries = logs.iter().flat_map(fs::read_dir).flatten().flatten();
    entries.map(|it| it.path()).filter(is_a_folder).collect()
}

fn make_room(out: &Path, inputs: &[PathBuf], moves: &[Move]) -> Result {
    let refuse =
        |why: String| Error::Usage(format!("{} {why}: choose another --out", out.display()));
    let place = out.canonicalize().ok();
    if place.is_some() && inputs.iter().any(|it| it.canonicalize().ok() == place) {
        return Err(refuse("is one of the folders to merge".to_owned()));
    }
    let mut names = BTreeSet::new();
    let moved = moves.iter().map(|(_, it)| &**it);
    for name in report::REPORT_FILES.into_iter().chain(moved) {
        if !names.insert(name) {
            let why = format!("two results would both be saved as {name}");
            return Err(Error::Usage(why));
        }
        if fs::symlink_metadata(out.join(name)).is_ok() {
            return Err(refuse(format!("already has {name}, which would be lost")));
        }
    }
    Ok(())
}

/// A link could lead anywhere, and a run leaves nothing but plain files.
fn copy(from: &Path, to: &str, results: &Folder) -> Result {
    let entries = fs::read_dir(from).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    for entry in entries.doing(format!("read {}", from.display()))? {
        let shown = entry.path().display().to_string();
        let is_plain = entry.file_type().is_ok_and(|it| it.is_file());
        match entry.file_name().to_str().filter(|_| is_plain) {
            Some(name) => results.write_with(&format!("{to}/{name}"), |copy| {
                io::copy(&mut fs::File::open(entry.path())?, copy).map(drop)
            })?,
            None => warn(format!("{shown} is no plain file, and is left out")),
        }
    }
    Ok(())
}

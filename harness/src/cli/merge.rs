//! `plugfest merge`. It only ever makes new files, and believes no path that a report gives.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::console::{complain, say, warn};
use crate::error::{Doing, Error, Exit, Result};
use crate::report::{self, HISTORY_FILE, Outcome, Report, STORAGE_LOGS, Statement, terminal};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The --out folder of each shard
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// The folder for the merged results. Nothing in it is overwritten.
    #[arg(
        long,
        env = "PLUGFEST_OUT",
        value_name = "DIR",
        default_value = "plugfest-out"
    )]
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
    moves.extend(
        (1..)
            .zip(logs)
            .map(|(number, it)| (it, format!("{STORAGE_LOGS}/{number}"))),
    );
    make_room(out, folders, &moves)?;
    for (from, name) in &moves {
        copy(from, &out.join(name)).doing(format!("copy {}", from.display()))?;
    }
    report.write(out)?;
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
        return vec![
            "these reports do not say what was to be run, so a shard may be missing".to_owned(),
        ];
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
    for outcome in report.results.iter_mut().filter(|it| it.history.is_some()) {
        let name = own_folder(outcome).ok_or_else(|| {
            let (folder, trial) = (folder.display(), &outcome.name);
            Error::Usage(format!(
                "the report in {folder} puts the history of {trial:?} outside that trial's folder"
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
    }
    if lost > 0 {
        warn(format!(
            "{} lacks the history of {lost} of its trials",
            folder.display()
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

fn own_folder(outcome: &Outcome) -> Option<String> {
    let name = report::folder_of(&outcome.name);
    let parts: Vec<_> = Path::new(&name).components().collect();
    (matches!(parts[..], [Component::Normal(_)])
        && outcome.history == Some(format!("{name}/{HISTORY_FILE}")))
    .then_some(name)
}

fn make_room(out: &Path, inputs: &[PathBuf], moves: &[Move]) -> Result {
    let refuse =
        |why: String| Error::Usage(format!("{} {why}: choose another --out", out.display()));
    let place = out.canonicalize().ok();
    if place.is_some() && inputs.iter().any(|it| it.canonicalize().ok() == place) {
        return Err(refuse("is one of the folders to merge".to_owned()));
    }
    let mut names = BTreeSet::new();
    for name in report::FILES
        .into_iter()
        .chain(moves.iter().map(|(_, it)| &**it))
    {
        if !names.insert(name) {
            return Err(Error::Usage(format!(
                "two results would both be saved as {name}"
            )));
        }
        if fs::symlink_metadata(out.join(name)).is_ok() {
            return Err(refuse(format!("already has {name}, which would be lost")));
        }
    }
    let made = fs::create_dir_all(out).and_then(|()| tempfile::tempfile_in(out));
    made.map(drop)
        .map_err(|error| refuse(format!("cannot be written to ({error})")))
}

/// A link could lead anywhere, and a run leaves nothing but plain files.
fn copy(from: &Path, to: &Path) -> std::io::Result<()> {
    to.parent().map(fs::create_dir_all).transpose()?;
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        match entry.file_type()?.is_file() {
            true => {
                // Unlike `fs::copy`, this does not carry a set-user-ID bit over.
                let mut copy = fs::File::create_new(to.join(entry.file_name()))?;
                std::io::copy(&mut fs::File::open(entry.path())?, &mut copy)?;
            }
            false => warn(format!(
                "{} is no plain file, and is left out",
                entry.path().display()
            )),
        }
    }
    Ok(())
}

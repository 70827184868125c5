//! One folder of the cache, which is used only while it is whole, though runs overlap.
//!
//! No entry is ever removed. A damaged file is replaced by itself, so a run that uses the entry loses
//! nothing, and neither does a user who has put a file into it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::record::{Depth, RECORD, Record};
use super::scratch::{self, LOCKS, Scratch};
use crate::console::mention;
use crate::error::{Doing, Error, Result};
use crate::progress::activity;
use crate::system::blocking;

#[derive(Clone)]
pub struct Entry {
    pub root: PathBuf,
    pub name: String,
    /// For a folder with no record of ours, which version 0.1.0 did not write.
    pub recognise: fn(&Entry) -> Option<Found>,
}

/// A folder that is ours.
pub enum Found {
    Recorded(Record),
    Judged(State),
}

#[derive(Debug, PartialEq)]
pub enum State {
    Missing,
    Whole,
    /// Says how.
    Damaged(String),
}

impl Entry {
    pub fn path(&self) -> PathBuf {
        self.root.join(&self.name)
    }

    /// Returns its path. If need be, `make` fills the tree of a scratch folder with it.
    pub async fn ensure<F>(&self, make: impl FnOnce(Scratch) -> F) -> Result<PathBuf>
    where
        F: Future<Output = Result<Scratch>>,
    {
        let path = self.path();
        match self.find()? {
            Found::Recorded(record) if record.is_untouched(&path) => {}
            _ => self.make_unless(|it| *it == State::Whole, make).await?,
        }
        Ok(path)
    }

    /// It first waits for whoever else is making the entry, which may be enough.
    pub async fn make_unless<F>(
        &self,
        is_enough: impl FnOnce(&State) -> bool,
        make: impl FnOnce(Scratch) -> F,
    ) -> Result
    where
        F: Future<Output = Result<Scratch>>,
    {
        self.find()?;
        // A cache that cannot be written serves all the same, while it is whole.
        let lock = scratch::lock(&self.root, &self.name).await;
        let state = self.check(Depth::Quick).await?;
        if is_enough(&state) {
            return Ok(());
        }
        let made = async {
            let lock = lock.map_err(|it| unwritable(&self.root.join(LOCKS), it))?;
            let scratch = Scratch::new(&self.root, &self.name, lock);
            let scratch = make(scratch.map_err(|it| unwritable(&self.root, it))?).await?;
            // The thread owns the scratch folder, so it cleans up even if this future is dropped.
            let entry = self.clone();
            blocking(move || entry.take(&scratch.tree())).await
        };
        let State::Damaged(how) = state else {
            return made.await;
        };
        let damage = damaged(&self.path(), &how);
        mention(format_args!("{damage}; fetching it again"));
        (made.await).map_err(|error| error.after(damage))
    }

    /// After a full check has found damage, the quick one finds it too.
    pub async fn state(&self) -> Result<State> {
        let _lock = match self.find()? {
            Found::Judged(State::Missing) => return Ok(State::Missing),
            _ => scratch::lock(&self.root, &self.name).await,
        };
        self.check(Depth::Full).await
    }

    async fn check(&self, depth: Depth) -> Result<State> {
        let (path, mut record) = match self.find()? {
            Found::Recorded(record) => (self.path(), record),
            Found::Judged(state) => return Ok(state),
        };
        let _activity = activity(format!("checking {} in the cache", self.name));
        blocking(move || {
            let before = record.clone();
            let damage = record.check(&path, depth).pop_first();
            if record != before {
                // If this fails, the next run reads the files again.
                let _ = record.write(&path);
            }
            Ok(damage.map_or(State::Whole, |(file, why)| {
                State::Damaged(format!("{} {why}", file.display()))
            }))
        })
        .await
    }

    /// Fails for what is not ours. It changes nothing.
    pub fn find(&self) -> Result<Found> {
        let path = self.path();
        if let Some(record) = Record::read(&path)? {
            return Ok(Found::Recorded(record));
        }
        let is_empty = fs::read_dir(&path).is_ok_and(|mut it| it.next().is_none());
        match (path.symlink_metadata(), (self.recognise)(self)) {
            (Err(error), _) if error.kind() == io::ErrorKind::NotFound => {
                Ok(Found::Judged(State::Missing))
            }
            (Err(error), _) => Err(error).doing(format!("read {}", path.display())),
            (Ok(folder), _) if folder.is_dir() && is_empty => Ok(Found::Judged(State::Missing)),
            (_, Some(found @ Found::Recorded(_))) => Ok(found),
            _ if path.join(RECORD).is_file() => Ok(Found::Judged(State::Damaged(format!(
                "{RECORD} cannot be read"
            )))),
            (_, found) => found.ok_or_else(|| in_the_way(&path)),
        }
    }

    /// Moves in from `tree` what the entry lacks.
    fn take(&self, tree: &Path) -> Result {
        let (path, doing) = (self.path(), format!("write {}", self.path().display()));
        let mut record = Record::of_new(tree).doing(&doing)?;
        if let Found::Judged(State::Missing) = self.find()? {
            return (record.write(tree).and_then(|()| fs::rename(tree, &path))).doing(doing);
        }
        let damaged = record.check(&path, Depth::Full);
        (damaged.keys()).try_for_each(|file| has_room(&path, file))?;
        for file in damaged.keys() {
            let place = path.join(file);
            (place.parent().map_or(Ok(()), fs::create_dir_all))
                .and_then(|()| fs::rename(tree.join(file), place))
                .doing(&doing)?;
        }
        record.check(&path, Depth::Quick);
        record.write(&path).doing(doing)
    }
}

/// A link in the place of a folder would lead to files that are not ours.
fn has_room(entry: &Path, file: &Path) -> Result {
    for part in file.ancestors().filter(|it| *it != Path::new("")) {
        let fits = |it: fs::Metadata| match part == file {
            true => it.is_file(),
            false => it.is_dir(),
        };
        if !(entry.join(part).symlink_metadata()).map_or(true, fits) {
            return Err(in_the_way(&entry.join(part)));
        }
    }
    Ok(())
}

pub fn damaged(entry: &Path, how: &str) -> String {
    format!("{} is damaged: {how}", entry.display())
}

fn in_the_way(path: &Path) -> Error {
    let path = path.display();
    Error::unmet(
        format!("{path} is in the way, and plugfest has no record of writing it"),
        "move it away, or set PLUGFEST_CACHE to another directory",
    )
}

fn unwritable(folder: &Path, error: io::Error) -> Error {
    Error::unmet(
        format!("cannot write in {}: {error}", folder.display()),
        "make that a folder that you can write in, or set PLUGFEST_CACHE to another directory",
    )
}

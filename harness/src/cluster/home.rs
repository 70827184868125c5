//! The folder that each cluster of ours has in the cache, and whose turn it is to use that cluster.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::files::make_private_folder;
use super::record::{Provider, Record};
use super::{kind, local};
use crate::cache::Cache;
use crate::console::{mention, warn};
use crate::document::suggestion;
use crate::error::{Doing, Error, Result};
use crate::progress::activity;
use crate::system::{blocking, is_root};

pub(super) const RECORD: &str = "cluster.json";
pub(super) const KUBECONFIG: &str = "kubeconfig";
const LONGEST_NAME: usize = 30;
const BETWEEN_TRIES: Duration = Duration::from_millis(100);
/// Locked by the command that has the turn. A keeper takes a shared lock, once there is none.
pub(super) const IN_USE: &str = "in-use.lock";
/// Each run that uses the cluster as an `existing` one has a shared lock on this.
const AS_EXISTING: &str = "existing.lock";
/// There once the cluster is meant to outlive the command that made it.
const KEPT: &str = "kept";
/// The ids of the runs that have begun on it, and have neither ended nor been kept.
const UNFINISHED: &str = "runs.json";

#[derive(Clone)]
pub struct ClusterFolder {
    pub name: String,
    pub path: PathBuf,
    pub record: Record,
    turn: Option<Arc<File>>,
}

impl ClusterFolder {
    pub fn open(path: PathBuf) -> Result<Self> {
        let file = path.join(RECORD);
        let bytes = fs::read(&file).doing(format!("read {}", file.display()))?;
        let record = Record::parse(&bytes)
            .map_err(|why| Error::Usage(format!("{} {why}", file.display())))?;
        Ok(Self::at(path, record))
    }

    fn at(path: PathBuf, record: Record) -> Self {
        let name = path.file_name().unwrap_or_default();
        Self {
            name: name.to_string_lossy().into_owned(),
            path,
            record,
            turn: None,
        }
    }

    /// Where a new cluster of that name goes.
    pub fn vacant(cache: &Cache, name: &str) -> Result<PathBuf> {
        let is_allowed = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
        if !name.chars().all(is_allowed)
            || name.trim_matches('-') != name
            || !(1..=LONGEST_NAME).contains(&name.len())
        {
            let rule = format!("up to {LONGEST_NAME} small letters, digits and inner dashes");
            return Err(Error::Usage(format!(
                "`{name}` cannot name a cluster: use {rule}"
            )));
        }
        let path = cache.root().join("clusters").join(name);
        if path.symlink_metadata().is_err() {
            return Ok(path);
        }
        Err(Error::Usage(match has_a_record(&path) {
            true => Self::open(path).map(|_| {
                format!("cluster {name} exists: `plugfest cluster down {name}` removes it")
            })?,
            false => format!(
                "{} is in the way, and is not a cluster of plugfest's: move it, or choose another name",
                path.display()
            ),
        }))
    }

    /// The caller has the first turn.
    pub(super) async fn create(cache: &Cache, name: Option<&str>, record: Record) -> Result<Self> {
        let name = name.map_or(format!("run-{}", record.id), str::to_owned);
        let mut home = Self::at(Self::vacant(cache, &name)?, record);
        home.record.folder = home.path.to_string_lossy().into_owned();
        fs::create_dir_all(cache.root().join("clusters"))
            .and_then(|()| make_private_folder(&home.path))
            .doing(format!("make {}", home.path.display()))?;
        let begun = (home.take_turn().await).and_then(|()| home.write_json(RECORD, &home.record));
        match begun {
            Ok(_) => Ok(home),
            Err(error) => home.remove_files().and(Err(error)),
        }
    }

    /// By name. An error stands for a record that cannot be used.
    pub fn all(cache: &Cache) -> Vec<Result<Self>> {
        let opened = folders(cache)
            .into_iter()
            .map(|it| (Self::open(it.clone()), it));
        // A cluster may have gone meanwhile.
        (opened.filter(|(home, path)| home.is_ok() || has_a_record(path)))
            .map(|(home, _)| home)
            .collect()
    }

    pub fn find(cache: &Cache, name: &str) -> Result<Self> {
        let folders = folders(cache);
        let names = folders.iter().filter_map(|it| it.file_name()?.to_str());
        let names: Vec<_> = names.collect();
        if names.contains(&name) {
            return Self::open(cache.root().join("clusters").join(name));
        }
        let names = [&names[..], &super::options::KINDS].concat();
        Err(Error::Usage(format!(
            "there is no cluster `{name}`: {}",
            suggestion("cluster", name, &names)
        )))
    }

    /// The cluster of ours that a user's context leads to, if it does.
    pub(super) async fn behind(config: &kube::Config) -> Result<Option<Self>> {
        // The kubeconfig may be that of a cluster in another cache.
        let given = std::env::var_os("KUBECONFIG").unwrap_or_default();
        let given = std::env::split_paths(&given).filter_map(|it| Some(it.parent()?.to_owned()));
        let cached = Cache::open().map(|it| folders(&it)).unwrap_or_default();
        for path in given.filter(|it| has_a_record(it)).chain(cached) {
            if let Ok(own) = super::config_from(&path.join(KUBECONFIG)).await
                && (&own.cluster_url, &own.root_cert) == (&config.cluster_url, &config.root_cert)
            {
                return Self::open(path).map(Some);
            }
        }
        Ok(None)
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.path.join(KUBECONFIG)
    }

    pub(super) fn is_locked(&self, file: &str) -> bool {
        File::open(self.path.join(file)).is_ok_and(|file| file.try_lock_shared().is_err())
    }

    /// One run at a time uses a cluster.
    pub(super) async fn take_turn(&mut self) -> Result {
        let waiting = format!("waiting for another run on cluster {}", self.name);
        if self.is_locked(IN_USE) {
            mention(&waiting);
        }
        let _waiting = activity(waiting);
        self.take_turn_unless(|_| Ok(())).await
    }

    /// Likewise, but it does not wait for a run.
    pub(super) async fn take_free_turn(&mut self) -> Result {
        self.take_turn_unless(|home| match home.is_locked(IN_USE) {
            true => Err(home.in_use()),
            false => Ok(()),
        })
        .await
    }

    async fn take_turn_unless(&mut self, objection: impl Fn(&Self) -> Result) -> Result {
        let file = self.open_to_append(IN_USE)?;
        // A thread that waits for the lock could not be stopped.
        while !try_lock(&file)? {
            objection(self)?;
            tokio::time::sleep(BETWEEN_TRIES).await;
        }
        self.turn = Some(Arc::new(file));
        Ok(())
    }

    fn in_use(&self) -> Error {
        Error::unmet(
            format!("cluster {} is in use by a live run", self.name),
            "wait for that run to end, or stop it",
        )
    }

    /// Keeps `cluster down` away until it is dropped.
    pub(super) fn use_as_existing(&self) -> Result<File> {
        let file = self.open_to_append(&self.marked(AS_EXISTING))?;
        let locked = file.try_lock_shared().map(|()| file);
        locked.doing(format!("use cluster {}, which is being removed", self.name))
    }

    /// For a keeper. It returns once the command that made the cluster has ended, with a lock if the
    /// cluster is then the keeper's to remove.
    pub(super) fn await_abandonment(&self) -> Option<File> {
        let turn = File::open(self.path.join(IN_USE)).ok()?;
        turn.lock_shared().ok()?;
        (!self.is_kept()).then_some(turn)
    }

    /// Whatever the list says, since a mistake here would remove a cluster that is in use.
    fn is_kept(&self) -> bool {
        self.path.join(KEPT).exists()
    }

    pub(super) fn still_exists(&self) -> bool {
        Self::open(self.path.clone()).is_ok_and(|it| it.record.id == self.record.id)
    }

    /// The cluster then belongs to the original, which is still there.
    fn is_a_copy(&self) -> bool {
        let identity = |path: &Path| path.metadata().map(|it| (it.dev(), it.ino())).ok();
        let original = Self::at(self.record.folder.clone().into(), self.record.clone());
        original.path.is_absolute()
            && original.still_exists()
            && identity(&original.path) != identity(&self.path)
    }

    /// Leaves the cluster running, with all that this run has put into it.
    pub(super) fn keep(&self, run: &str) -> Result<String> {
        self.write(KEPT, "")?;
        self.finish_run(run)?;
        let (name, kubeconfig) = (&self.name, self.kubeconfig());
        Ok(format!(
            "cluster {name} is kept: its kubeconfig is {}, and `plugfest cluster down {name}` removes it",
            kubeconfig.display()
        ))
    }

    /// For whoever has the turn, these are the runs that were killed.
    pub(super) fn unfinished_runs(&self) -> Result<Vec<String>> {
        let file = self.marked(UNFINISHED);
        match self.has(&file) {
            true => self.read_json(&file),
            false => Ok(Vec::new()),
        }
    }

    pub(super) fn begin_run(&self, run: &str) -> Result {
        let runs = [self.unfinished_runs()?, vec![run.to_owned()]].concat();
        self.write_json(&self.marked(UNFINISHED), &runs).map(drop)
    }

    pub(super) fn finish_run(&self, run: &str) -> Result {
        let mut runs = self.unfinished_runs()?;
        runs.retain(|it| it != run);
        self.write_json(&self.marked(UNFINISHED), &runs).map(drop)
    }

    pub fn is_running(&self) -> bool {
        match self.record.provider {
            Provider::Local => local::is_running(self),
            Provider::Kind => kind::is_running(&self.record),
        }
    }

    pub(super) fn must_be_running(&self) -> Result {
        let name = &self.name;
        let stopped = || {
            Error::unmet(
                format!("cluster {name} is no longer running"),
                format!("`plugfest cluster down {name}`, and start it again"),
            )
        };
        let is_running = self.still_exists() && self.is_running();
        is_running.then_some(()).ok_or_else(stopped)
    }

    /// Removes the cluster, unless another run is using it.
    pub async fn remove(&self) -> Result {
        let _removing = activity(format!("removing cluster {}", self.name));
        let mut home = self.clone();
        if home.turn.is_none() {
            let taken = home.take_free_turn().await;
            // Its keeper may have been at it.
            if !home.still_exists() {
                return Ok(());
            }
            taken?;
        }
        let others = File::open(self.path.join(self.marked(AS_EXISTING))).ok();
        if others.as_ref().map(try_lock).transpose()? == Some(false) {
            return Err(self.in_use());
        }
        let removal = async {
            match self.record.provider {
                _ if self.is_a_copy() => self.remove_files(),
                Provider::Local => local::down(self).await,
                Provider::Kind => blocking(move || kind::down(&home)).await,
            }
        };
        self.sparing_others(removal).await
    }

    /// For a start that has failed with `error`.
    pub(super) async fn give_up(&self, error: Error) -> Error {
        if let Err(error) = self.remove().await {
            warn(format_args!(
                "cannot remove the cluster: {}",
                error.explain()
            ));
        }
        error
    }

    /// Removes what is left of each one-run cluster of that kind whose keeper was killed too.
    pub(super) async fn sweep(cache: &Cache, provider: Provider) {
        let is_stale = |home: &Self| {
            let is_ours_to_remove = match provider {
                Provider::Local => is_root() && !home.is_running(),
                // A folder of 0.1.0 does not say whether it is a copy, whose original may be in use.
                Provider::Kind => home.record.keeps_lists,
            };
            home.record.provider == provider
                && !home.is_locked(IN_USE)
                && !home.is_kept()
                && !home.is_a_copy()
                && is_ours_to_remove
        };
        for home in Self::all(cache) {
            let swept = match home {
                Ok(home) if is_stale(&home) => home.remove().await,
                home => home.map(drop),
            };
            if let Err(error) = swept {
                warn(format_args!(
                    "a cluster is left as it is: {}",
                    error.explain()
                ));
            }
        }
    }
}

fn try_lock(file: &File) -> Result<bool> {
    match file.try_lock() {
        Err(TryLockError::Error(error)) => Err(error).doing("lock the cluster"),
        locked => Ok(locked.is_ok()),
    }
}

/// Another user's cluster, whose folder cannot be entered, does not count.
pub(super) fn has_a_record(folder: &Path) -> bool {
    folder.join(RECORD).symlink_metadata().is_ok()
}

fn folders(cache: &Cache) -> Vec<PathBuf> {
    let entries = fs::read_dir(cache.root().join("clusters"));
    let paths = entries.into_iter().flatten().map(|it| Ok(it?.path()));
    let mut folders: Vec<_> = paths.filter_map(io::Result::ok).collect();
    folders.retain(|it| has_a_record(it));
    folders.sort();
    folders
}

//! One command at a time has the turn on a cluster of ours, and with it the record of its runs.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::sync::Arc;
use std::time::Duration;

use super::catalog;
use super::folder::{ClusterFolder, IN_USE, RECORD, make_private_folder};
use super::record::Record;
use crate::cache::Cache;
use crate::console::mention;
use crate::error::{Doing, Error, Result};
use crate::progress::activity;

const BETWEEN_TRIES: Duration = Duration::from_millis(100);
/// Each run that uses the cluster as an `existing` one has a shared lock on this.
const AS_EXISTING: &str = "existing.lock";
/// There once the cluster is meant to outlive the command that made it.
const KEPT: &str = "kept";
/// The ids of the runs that have begun on it, and have neither ended nor been kept.
const UNFINISHED: &str = "runs.json";
/// The nodes whose power a run has begun to take, and has not given back.
const POWERLESS: &str = "powerless.json";

/// The turn ends when the last clone is dropped.
#[derive(Clone)]
pub struct LockedFolder {
    folder: ClusterFolder,
    /// The cluster was made for this run alone.
    pub(super) is_throwaway: bool,
    _lock: Arc<File>,
}

impl std::ops::Deref for LockedFolder {
    type Target = ClusterFolder;

    fn deref(&self) -> &ClusterFolder {
        &self.folder
    }
}

impl LockedFolder {
    /// Without a name, it is for one run.
    pub async fn create(cache: &Cache, name: Option<&str>, mut record: Record) -> Result<Self> {
        let path = catalog::vacant(cache, name.unwrap_or(&format!("run-{}", record.id)))?;
        record.folder = path.to_string_lossy().into_owned();
        fs::create_dir_all(cache.root().join("clusters"))
            .and_then(|()| make_private_folder(&path))
            .doing(format!("make {}", path.display()))?;
        let (folder, is_throwaway) = (ClusterFolder::at(path, record), name.is_none());
        let locked = Self::wait_for(&folder).await;
        match locked.map(|it| (it.write_json(RECORD, &it.record), it)) {
            Ok((Ok(_), locked)) => Ok(Self {
                is_throwaway,
                ..locked
            }),
            Ok((Err(error), _)) | Err(error) => folder.remove_files().and(Err(error)),
        }
    }

    pub async fn wait_for(folder: &ClusterFolder) -> Result<Self> {
        let waiting = format!("waiting for another run on cluster {}", folder.name);
        if folder.is_locked(IN_USE) {
            mention(&waiting);
        }
        let _waiting = activity(waiting);
        Self::take(folder, true).await
    }

    /// It waits for a keeper, but not for a run.
    pub async fn unless_in_use(folder: &ClusterFolder) -> Result<Self> {
        Self::take(folder, false).await
    }

    async fn take(folder: &ClusterFolder, waits_for_a_run: bool) -> Result<Self> {
        let file = folder.open_to_append(IN_USE)?;
        // A thread that waits for the lock could not be stopped.
        while !try_lock(&file)? {
            if !waits_for_a_run && folder.is_locked(IN_USE) {
                return Err(in_use(folder));
            }
            tokio::time::sleep(BETWEEN_TRIES).await;
        }
        Ok(Self {
            folder: folder.clone(),
            is_throwaway: false,
            _lock: Arc::new(file),
        })
    }

    /// Leaves the cluster running, with all that this run has put into it.
    pub fn keep(&self, run: &str) -> Result<String> {
        self.write(KEPT, "")?;
        self.finish_run(run)?;
        let (name, kubeconfig) = (&self.name, self.kubeconfig());
        Ok(format!(
            "cluster {name} is kept: its kubeconfig is {}, and `plugfest cluster down {name}` removes it",
            kubeconfig.display()
        ))
    }

    /// For whoever has the turn, these are the runs that were killed.
    pub fn unfinished_runs(&self) -> Result<Vec<String>> {
        let file = self.marked(UNFINISHED);
        match self.has(&file) {
            true => self.read_json(&file),
            false => Ok(Vec::new()),
        }
    }

    pub fn begin_run(&self, run: &str) -> Result {
        let runs = [self.unfinished_runs()?, vec![run.to_owned()]].concat();
        self.write_json(&self.marked(UNFINISHED), &runs).map(drop)
    }

    fn finish_run(&self, run: &str) -> Result {
        let mut runs = self.unfinished_runs()?;
        runs.retain(|it| it != run);
        self.write_json(&self.marked(UNFINISHED), &runs).map(drop)
    }

    pub fn powerless_nodes(&self) -> Result<BTreeSet<usize>> {
        let file = self.marked(POWERLESS);
        match self.has(&file) {
            true => self.read_json(&file),
            false => Ok(BTreeSet::new()),
        }
    }

    /// So that the next run can boot a node that a killed one has left.
    pub fn note_power(&self, node: usize, has_power: bool) -> Result {
        let mut nodes = self.powerless_nodes()?;
        match has_power {
            true => nodes.remove(&node),
            false => nodes.insert(node),
        };
        self.write_json(&self.marked(POWERLESS), &nodes).map(drop)
    }

    /// `down` is the provider's way to remove a cluster.
    pub async fn close(&self, run: &str, down: impl Future<Output = Result>) -> Result {
        match self.is_throwaway {
            true => self.remove(down).await,
            false => self.finish_run(run),
        }
    }

    /// Removes the cluster, unless a run is using it as an `existing` one.
    pub async fn remove(&self, down: impl Future<Output = Result>) -> Result {
        let _removing = activity(format!("removing cluster {}", self.name));
        let others = File::open(self.path.join(self.marked(AS_EXISTING))).ok();
        if others.as_ref().map(try_lock).transpose()? == Some(false) {
            return Err(in_use(self));
        }
        let removal = async {
            match self.is_a_copy() {
                true => self.remove_files(),
                false => down.await,
            }
        };
        self.sparing_others(removal).await
    }
}

fn in_use(folder: &ClusterFolder) -> Error {
    Error::unmet(
        format!("cluster {} is in use by a live run", folder.name),
        "wait for that run to end, or stop it",
    )
}

/// Keeps `cluster down` away until it is dropped.
pub fn use_as_existing(folder: &ClusterFolder) -> Result<File> {
    let file = folder.open_to_append(&folder.marked(AS_EXISTING))?;
    let locked = file.try_lock_shared().map(|()| file);
    locked.doing(format!(
        "use cluster {}, which is being removed",
        folder.name
    ))
}

/// For a keeper. It returns once the command that made the cluster has ended, with a lock if the
/// cluster is then the keeper's to remove.
pub fn await_abandonment(folder: &ClusterFolder) -> Option<File> {
    let turn = File::open(folder.path.join(IN_USE)).ok()?;
    turn.lock_shared().ok()?;
    (!is_kept(folder)).then_some(turn)
}

/// Whatever the list says, since a mistake here would remove a cluster that is in use.
pub fn is_kept(folder: &ClusterFolder) -> bool {
    folder.path.join(KEPT).exists()
}

fn try_lock(file: &File) -> Result<bool> {
    match file.try_lock() {
        Err(TryLockError::Error(error)) => Err(error).doing("lock the cluster"),
        locked => Ok(locked.is_ok()),
    }
}

//! The directory that each cluster of ours has in the cache. Only its owner can enter it.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Timers, kind, local};
use crate::cache::Cache;
use crate::console::mention;
use crate::document::suggestion;
use crate::error::{Doing, Error, Result};
use crate::system::{random_hex, write_private};

const VERSION: u32 = 1;
const RECORD: &str = "cluster.json";
const LONGEST_NAME: usize = 30;
const BETWEEN_TRIES: Duration = Duration::from_millis(100);
/// Locked by the run that is using the cluster.
pub(super) const IN_USE: &str = "in-use.lock";
/// There once the cluster is meant to outlive the command that made it.
pub(super) const KEPT: &str = "kept";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    /// Random. It marks what the cluster leaves in the kernel.
    pub id: String,
    pub provider: Provider,
    pub nodes: usize,
    pub kubernetes: String,
    pub timers: Timers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Provider {
    Local,
    Kind,
}

impl Record {
    pub fn new(
        provider: Provider,
        nodes: usize,
        kubernetes: &semver::Version,
        timers: Timers,
    ) -> Result<Self> {
        let (id, kubernetes) = (random_hex(4)?, kubernetes.to_string());
        Ok(Self {
            version: VERSION,
            id,
            provider,
            nodes,
            kubernetes,
            timers,
        })
    }

    /// In the path of every file that the cluster puts on a loop device.
    pub fn mark(&self) -> String {
        format!("plugfest-{}", self.id)
    }

    pub fn volumes_dir(&self) -> PathBuf {
        Path::new("/run").join(self.mark())
    }
}

pub struct Home {
    pub name: String,
    pub path: PathBuf,
    turn: Option<File>,
}

impl Home {
    pub fn at(path: PathBuf) -> Self {
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        Self {
            name,
            path,
            turn: None,
        }
    }

    /// The caller has the first turn.
    pub async fn create(cache: &Cache, name: Option<&str>, record: &Record) -> Result<Self> {
        let name = name.map_or(format!("run-{}", record.id), str::to_owned);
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
        let clusters = cache.root().join("clusters");
        let mut home = Self::at(clusters.join(&name));
        fs::create_dir_all(&clusters)
            .and_then(|()| {
                DirBuilder::new()
                    .mode(0o700)
                    .recursive(true)
                    .create(&home.path)
            })
            .doing(format!("make {}", home.path.display()))?;
        // A directory with no record is from a start that was killed, or from one that is under way.
        home.must_be_new()?;
        home.take_turn().await?;
        home.must_be_new()?;
        home.write_json(RECORD, record)?;
        Ok(home)
    }

    fn must_be_new(&self) -> Result {
        let name = &self.name;
        match fs::metadata(self.path.join(RECORD)) {
            Ok(record) if record.len() > 0 => Err(Error::Usage(format!(
                "cluster {name} exists: `plugfest cluster down {name}` removes it"
            ))),
            _ => Ok(()),
        }
    }

    pub fn all(cache: &Cache) -> Vec<(Self, Record)> {
        let entries = fs::read_dir(cache.root().join("clusters"))
            .into_iter()
            .flatten()
            .flatten();
        let homes = entries.map(|entry| Self::at(entry.path()));
        let mut all: Vec<_> = homes
            .filter_map(|home| home.record().ok().map(|record| (home, record)))
            .collect();
        all.sort_by(|a, b| a.0.name.cmp(&b.0.name));
        all
    }

    pub fn find(cache: &Cache, name: &str) -> Result<(Self, Record)> {
        let all = Self::all(cache);
        let names: Vec<_> = all
            .iter()
            .map(|(home, _)| home.name.as_str())
            .chain(super::options::KINDS)
            .collect();
        let unknown = Error::Usage(format!(
            "there is no cluster `{name}`: {}",
            suggestion("cluster", name, &names)
        ));
        all.into_iter()
            .find(|(home, _)| home.name == name)
            .ok_or(unknown)
    }

    pub fn record(&self) -> Result<Record> {
        self.read_json(RECORD)
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.path.join("kubeconfig")
    }

    pub(super) fn read_json<T: serde::de::DeserializeOwned>(&self, file: &str) -> Result<T> {
        let path = self.path.join(file);
        let doing = format!("read {}", path.display());
        serde_json::from_slice(&fs::read(&path).doing(&doing)?).doing(doing)
    }

    pub(super) fn write_json(&self, file: &str, value: &impl Serialize) -> Result {
        write_private(
            &self.path.join(file),
            &serde_json::to_string(value).doing(format!("write {file}"))?,
        )
    }

    pub(super) fn lock_file(&self, file: &str) -> Result<File> {
        let path = self.path.join(file);
        File::options()
            .create(true)
            .append(true)
            .open(&path)
            .doing(format!("open {}", path.display()))
    }

    pub(super) fn is_locked(&self, file: &str) -> bool {
        File::open(self.path.join(file)).is_ok_and(|file| file.try_lock_shared().is_err())
    }

    /// One run at a time uses a cluster.
    pub async fn take_turn(&mut self) -> Result {
        let file = self.lock_file(IN_USE)?;
        let is_taken = || match file.try_lock() {
            Err(TryLockError::Error(error)) => Err(error).doing("lock the cluster"),
            locked => Ok(locked.is_err()),
        };
        if is_taken()? {
            mention(format_args!(
                "waiting for another run on cluster {}",
                self.name
            ));
        }
        // A thread that waits for the lock could not be stopped.
        while is_taken()? {
            tokio::time::sleep(BETWEEN_TRIES).await;
        }
        self.turn = Some(file);
        Ok(())
    }

    pub(super) fn keep(&self) -> Result<String> {
        write_private(&self.path.join(KEPT), "")?;
        let (name, kubeconfig) = (&self.name, self.kubeconfig());
        Ok(format!(
            "cluster {name} is kept: its kubeconfig is {}, and `plugfest cluster down {name}` removes it",
            kubeconfig.display()
        ))
    }

    pub fn is_running(&self, record: &Record) -> bool {
        match record.provider {
            Provider::Local => local::is_running(self),
            Provider::Kind => kind::is_running(record),
        }
    }

    pub(super) fn must_be_running(&self, record: &Record) -> Result {
        let name = &self.name;
        let stopped = || {
            Error::unmet(
                format!("cluster {name} is no longer running"),
                format!("`plugfest cluster down {name}`, and start it again"),
            )
        };
        self.is_running(record).then_some(()).ok_or_else(stopped)
    }

    pub async fn remove(&self, record: &Record) -> Result {
        match record.provider {
            Provider::Local => local::down(self).await,
            Provider::Kind => kind::down(self, record).await,
        }
    }
}

//! Which cluster the user asked for, and opening it.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::home::{Home, Provider, Record};
use super::{Shared, local};
use crate::cache::{Cache, DEFAULT_RELEASE, Kubernetes};
use crate::error::{Error, Result};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
#[group(id = "cluster-options")]
pub struct Options {
    /// `local`, or a name from `plugfest cluster up` [default: local]
    #[arg(long, env = "PLUGFEST_CLUSTER", value_name = "KIND|NAME")]
    cluster: Option<Choice>,
    /// Start a local cluster through sudo. Only the cluster runs as root.
    #[arg(long, env = "PLUGFEST_SUDO", value_parser = clap::builder::FalseyValueParser::new())]
    pub(super) sudo: bool,
    /// A release of Kubernetes, from 1.17 on [default: 1.34.3]
    #[arg(long, env = "PLUGFEST_KUBERNETES", value_name = "VERSION", value_parser = Kubernetes::parse_release)]
    kubernetes: Option<semver::Version>,
    /// A folder with your own kube-apiserver, kube-controller-manager, kube-scheduler and kubelet
    #[arg(
        long,
        env = "PLUGFEST_KUBERNETES_DIR",
        value_name = "DIR",
        conflicts_with = "kubernetes"
    )]
    kubernetes_dir: Option<PathBuf>,
    /// Shortened or default Kubernetes timers [default: fast]
    #[arg(long, env = "PLUGFEST_TIMERS", value_enum)]
    timers: Option<Timers>,
}

#[derive(Clone, Debug, PartialEq, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
enum Choice {
    Local,
    #[strum(default)]
    Named(String),
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Timers {
    #[default]
    Fast,
    Stock,
}

/// What a cluster can do. Each `Err` says why not.
#[derive(Clone, Debug)]
pub struct Abilities {
    /// Nothing where it gets as many as the scenarios need.
    pub nodes: Option<usize>,
    /// Crash a shared component, or edit a Node.
    pub disrupt: Result<(), String>,
    /// Put an API gate in front of Kubernetes' own components.
    pub gate_kubernetes: Result<(), String>,
    /// More clusters like it are cheap, so disruptive trials need not wait for each other.
    pub multiplies: bool,
}

impl Abilities {
    pub(super) fn all(nodes: Option<usize>) -> Self {
        Self {
            nodes,
            disrupt: Ok(()),
            gate_kubernetes: Ok(()),
            multiplies: nodes.is_none(),
        }
    }
}

impl Options {
    pub fn kubernetes(&self) -> Result<Kubernetes> {
        match (&self.kubernetes_dir, &self.kubernetes) {
            (Some(directory), _) => {
                directory
                    .canonicalize()
                    .map(Kubernetes::Directory)
                    .map_err(|error| {
                        Error::Usage(format!(
                            "cannot use --kubernetes-dir {}: {error}",
                            directory.display()
                        ))
                    })
            }
            (_, Some(release)) => Ok(Kubernetes::Release(release.clone())),
            _ => Kubernetes::parse_release(DEFAULT_RELEASE)
                .map(Kubernetes::Release)
                .map_err(Error::Usage),
        }
    }

    pub(super) fn timers(&self) -> Timers {
        self.timers.unwrap_or_default()
    }

    fn choice(&self) -> Choice {
        self.cluster.clone().unwrap_or(Choice::Local)
    }

    /// What the cluster will be able to do, or why there can be none. It starts nothing.
    pub fn abilities(&self) -> Result<Abilities> {
        match self.choice() {
            Choice::Local => local::preflight(self.sudo).map(|()| Abilities::all(None)),
            Choice::Named(name) => Ok(Abilities::all(Some(self.named(&name)?.1.nodes))),
        }
    }

    /// Each thing that the cluster needs, and how it is met.
    pub fn doctor(&self) -> Vec<(&'static str, Result<String>)> {
        match self.choice() {
            Choice::Local => local::doctor(self.sudo),
            Choice::Named(name) => vec![(
                "cluster",
                self.named(&name)
                    .map(|(home, _)| home.path.display().to_string()),
            )],
        }
    }

    /// Refuses options that a cluster which is already running would silently ignore.
    fn named(&self, name: &str) -> Result<(Home, Record)> {
        let (home, record) = Home::find(&Cache::open()?, name)?;
        let asks_for_a_release = self.kubernetes.is_some() || self.kubernetes_dir.is_some();
        let other_release =
            asks_for_a_release && self.kubernetes()?.version()?.to_string() != record.kubernetes;
        match other_release || self.timers.is_some_and(|timers| timers != record.timers) {
            true => Err(Error::Usage(format!(
                "cluster {name} runs Kubernetes {} with {} timers: leave out the options that choose others",
                record.kubernetes, record.timers
            ))),
            false => Ok((home, record)),
        }
    }

    /// Fills the cache with what [`open`](Self::open) needs.
    pub async fn fetch(&self) -> Result {
        match self.choice() {
            Choice::Local => Cache::open()?
                .local_programs(&self.kubernetes()?)
                .await
                .map(drop),
            Choice::Named(_) => Ok(()),
        }
    }

    pub async fn open(&self, nodes: usize) -> Result<Shared> {
        let Choice::Named(name) = self.choice() else {
            return self.create(None, nodes).await;
        };
        let (mut home, record) = self.named(&name)?;
        home.take_turn().await?;
        match record.provider {
            Provider::Local => Ok(Arc::new(local::Local::join(home, &record).await?)),
        }
    }

    /// Without a name, it is for one run.
    pub async fn create(&self, name: Option<&str>, nodes: usize) -> Result<Shared> {
        if name.is_some_and(|name| !matches!(name.parse(), Ok(Choice::Named(_)))) {
            return Err(Error::Usage(
                "that is a kind of cluster: choose another name".to_owned(),
            ));
        }
        match self.choice() {
            Choice::Local => Ok(Arc::new(local::Local::up(self, name, nodes).await?)),
            Choice::Named(name) => Err(Error::Usage(format!(
                "--cluster takes a kind of cluster here, not `{name}`"
            ))),
        }
    }
}

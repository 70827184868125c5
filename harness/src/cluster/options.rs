//! Which cluster the user asked for, and opening it.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::existing::{self, Existing};
use super::home::ClusterFolder;
use super::kind::{Docker, Kind};
use super::local::{self, Local};
use super::{ClusterCapabilities, Shared, environment, killed};
use crate::cache::{Cache, DEFAULT_RELEASE, Kubernetes};
use crate::error::{Error, Result};
use crate::progress::activity;
use crate::system::{digest_of, digest_of_text, is_root, random_hex};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
#[group(id = "cluster-options")]
pub struct Options {
    /// `local`, `kind`, `existing`, or a name from `plugfest cluster up` [default: local as root or with --sudo, else kind]
    #[arg(long, env = "PLUGFEST_CLUSTER", value_name = "KIND|NAME")]
    cluster: Option<Choice>,
    /// Start a local cluster through sudo. Only the cluster runs as root.
    #[arg(long, env = "PLUGFEST_SUDO", value_parser = clap::builder::FalseyValueParser::new())]
    pub(super) sudo: bool,
    #[command(flatten)]
    release: Release,
    /// Shortened or default Kubernetes timers [default: fast]
    #[arg(long, env = "PLUGFEST_TIMERS", value_enum)]
    timers: Option<Timers>,
    /// kind: the node image [default: ours if it is there, else kind's own]
    #[arg(long, env = "PLUGFEST_KIND_IMAGE", value_name = "IMAGE")]
    pub(super) kind_image: Option<String>,
    /// existing: the context of your kubeconfig
    #[arg(long, env = "PLUGFEST_CONTEXT", value_name = "NAME")]
    context: Option<String>,
    /// existing: plugfest's image, where the nodes can pull it
    #[arg(long, env = "PLUGFEST_IMAGE", value_name = "IMAGE")]
    pub(super) image: Option<String>,
    /// existing: the Secret that pulling it needs
    #[arg(
        long,
        env = "PLUGFEST_IMAGE_PULL_SECRET",
        value_name = "[NAMESPACE/]NAME",
        requires = "image"
    )]
    pub(super) image_pull_secret: Option<String>,
    /// existing: also run the trials that crash a shared component or edit a Node
    #[arg(long, env = "PLUGFEST_ALLOW_DISRUPTIVE", value_parser = clap::builder::FalseyValueParser::new())]
    pub(super) allow_disruptive: bool,
}

#[derive(Clone, Debug, clap::Args)]
pub struct Release {
    /// A release of Kubernetes, from 1.17 on [default: 1.34.3]
    #[arg(long, env = "PLUGFEST_KUBERNETES", value_name = "VERSION", value_parser = Kubernetes::parse_release)]
    kubernetes: Option<semver::Version>,
    /// A folder with your own build of Kubernetes' programs
    #[arg(
        long,
        env = "PLUGFEST_KUBERNETES_DIR",
        value_name = "DIR",
        conflicts_with = "kubernetes"
    )]
    kubernetes_dir: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
enum Choice {
    Local,
    Kind,
    Existing,
    #[strum(default)]
    Named(String),
}

pub(super) const KINDS: [&str; 3] = ["local", "kind", "existing"];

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

impl Release {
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

    fn is_given(&self) -> bool {
        self.kubernetes.is_some() || self.kubernetes_dir.is_some()
    }
}

impl Options {
    pub(super) fn kubernetes(&self) -> Result<Kubernetes> {
        self.release.kubernetes()
    }

    pub(super) fn timers(&self) -> Timers {
        self.timers.unwrap_or_default()
    }

    /// Refuses an option that this kind of cluster would silently ignore.
    fn choice(&self) -> Result<Choice> {
        let choice = match &self.cluster {
            Some(choice) => choice.clone(),
            None if self.kind_image.is_some() => Choice::Kind,
            None if is_root() || self.sudo || self.context.is_some() => Choice::Local,
            None => Docker::find().map(|_| Choice::Kind).map_err(|error| {
                let problem = format!(
                    "a local cluster needs root, and {}",
                    error.to_string().lines().next().unwrap_or_default()
                );
                Error::unmet(
                    problem,
                    "add --sudo (or PLUGFEST_SUDO=1), which elevates only the cluster",
                )
            })?,
        };
        let is_existing = choice == Choice::Existing;
        let misplaced = [
            (
                self.kind_image.is_some() && choice != Choice::Kind,
                "--kind-image needs --cluster kind",
            ),
            (
                (self.context.is_some() || self.image.is_some()) && !is_existing,
                "--context and --image need --cluster existing",
            ),
            (
                self.context.is_none() && is_existing,
                "--cluster existing needs --context NAME, so that it is never the wrong one",
            ),
            (
                (self.release.is_given() || self.timers.is_some()) && is_existing,
                "an existing cluster has its own release and timers",
            ),
        ];
        misplaced
            .iter()
            .find(|(is_so, _)| *is_so)
            .map_or(Ok(choice), |(_, why)| Err(Error::Usage(why.to_string())))
    }

    /// What the cluster will be able to do, or why there can be none. It starts nothing.
    pub fn capabilities(&self) -> Result<ClusterCapabilities> {
        let choice = self.choice()?;
        environment::allow_open_files(1).and(environment::allow_large_files())?;
        match choice {
            Choice::Local => local::preflight(self.sudo).map(|()| ClusterCapabilities::all(None)),
            Choice::Kind => Docker::find().map(|_| ClusterCapabilities {
                multiplies: false,
                ..ClusterCapabilities::all(None)
            }),
            Choice::Existing => Ok(existing::capabilities(self.allow_disruptive)),
            Choice::Named(name) => Ok(ClusterCapabilities::all(Some(
                self.named(&name)?.record.nodes,
            ))),
        }
    }

    /// Each thing that the cluster needs, and how it is met.
    pub async fn doctor(&self) -> Vec<(&'static str, Result<String>)> {
        let _checking = activity("checking the machine");
        match self.choice() {
            Ok(Choice::Local) => local::doctor(self.sudo),
            Ok(Choice::Kind) => vec![(
                "Docker",
                Docker::find().map(|_| "it answers, and runs as root".to_owned()),
            )],
            Ok(Choice::Existing) => vec![(
                "context",
                existing::connect(self.context())
                    .await
                    .map(|(_, it)| it.cluster_url.to_string()),
            )],
            Ok(Choice::Named(name)) => vec![(
                "cluster",
                self.named(&name)
                    .and_then(|home| home.must_be_running().map(|()| name)),
            )],
            Err(error) => vec![("cluster", Err(error))],
        }
    }

    /// Tells one choice of Kubernetes from another. A build counts by its programs, wherever they are.
    pub fn digest(&self) -> Result<String> {
        let kubernetes = match self.kubernetes()? {
            Kubernetes::Release(release) => release.to_string(),
            Kubernetes::Directory(folder) => {
                let programs = [
                    "kube-apiserver",
                    "kube-controller-manager",
                    "kube-scheduler",
                    "kubelet",
                ];
                // One that is missing is named when the cluster starts.
                programs
                    .map(|it| digest_of(&folder.join(it)).unwrap_or_default())
                    .concat()
            }
        };
        Ok(digest_of_text(&format!(
            "{kubernetes} {} {}",
            self.timers(),
            self.context()
        )))
    }

    fn context(&self) -> &str {
        self.context.as_deref().unwrap_or_default()
    }

    fn named(&self, name: &str) -> Result<ClusterFolder> {
        let home = ClusterFolder::find(&Cache::open()?, name)?;
        let record = &home.record;
        let other_release = self.release.is_given()
            && self.kubernetes()?.version()?.to_string() != record.kubernetes;
        match other_release || self.timers.is_some_and(|timers| timers != record.timers) {
            true => Err(Error::Usage(format!(
                "cluster {name} runs Kubernetes {} with {} timers: leave out the options that choose others",
                record.kubernetes, record.timers
            ))),
            false => Ok(home),
        }
    }

    /// Fills the cache with what [`open`](Self::open) needs.
    pub async fn fetch(&self) -> Result {
        match self.choice()? {
            Choice::Local => Cache::open()?
                .local_programs(&self.kubernetes()?)
                .await
                .map(drop),
            Choice::Kind => Cache::open()?.kind().await.map(drop),
            Choice::Existing | Choice::Named(_) => Ok(()),
        }
    }

    /// The same options, for `local` where the user has not chosen.
    pub fn or_local(self) -> Self {
        Self {
            cluster: self
                .cluster
                .clone()
                .or(self.kind_image.is_none().then_some(Choice::Local)),
            ..self
        }
    }

    pub async fn open(
        &self,
        nodes: usize,
        storage: &Arc<crate::storage::Spec>,
        stop: &CancellationToken,
    ) -> Result<Shared> {
        let mut home = match self.choice()? {
            Choice::Local | Choice::Kind => return self.create(None, nodes, stop).await,
            Choice::Existing => {
                return Ok(Arc::new(
                    Existing::open(self, self.context(), nodes, storage, stop).await?,
                ));
            }
            Choice::Named(name) => self.named(&name)?,
        };
        (stop.run_until_cancelled(home.take_turn()).await).ok_or(Error::Interrupted)??;
        let _joining = activity(format!("preparing cluster {}", home.name));
        home.must_be_running()?;
        killed::clear_the_way(&home, storage, stop).await?;
        let id = random_hex(3)?;
        let cluster = killed::join(home.clone(), id.clone(), stop).await?;
        home.begin_run(&id).map(|()| cluster)
    }

    /// Without a name, it is for one run.
    pub async fn create(
        &self,
        name: Option<&str>,
        nodes: usize,
        stop: &CancellationToken,
    ) -> Result<Shared> {
        if name.is_some_and(|name| KINDS.contains(&name)) {
            return Err(Error::Usage(
                "that is a kind of cluster: choose another name, and give the kind with --cluster"
                    .to_owned(),
            ));
        }
        let _starting = activity("starting a cluster");
        match self.choice()? {
            Choice::Local => Ok(Arc::new(Local::up(self, name, nodes, stop).await?)),
            Choice::Kind => Ok(Arc::new(Kind::up(self, name, nodes, stop).await?)),
            _ => Err(Error::Usage(
                "--cluster takes `local` or `kind` here".to_owned(),
            )),
        }
    }
}

//! Which cluster the user asked for, and opening it.

use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::catalog::{self, KINDS};
use super::docker::Docker;
use super::existing::{self, Existing};
use super::folder::ClusterFolder;
use super::interface::{ClusterCapabilities, Placement, Shared};
use super::kind::{self, Kind};
use super::local::{self, Local};
use super::record::{Provider, Record, Timers};
use super::turn::LockedFolder;
use super::{environment, own};
use crate::cache::{Cache, DEFAULT_RELEASE, KUBERNETES_PROGRAMS, Kubernetes};
use crate::console::mention;
use crate::error::{Error, Result};
use crate::progress::activity;
use crate::system::{digest_of, digest_of_text, is_root, random_hex, unless_stopped};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
#[group(id = "cluster-options")]
pub struct Options {
    /// `local`, `kind`, `existing`, or a name from `plugfest cluster up` [default: local as root or with --sudo, else kind]
    #[arg(long, env = "PLUGFEST_CLUSTER", value_name = "KIND|NAME")]
    cluster: Option<Choice>,
    /// Start a local cluster through sudo. Only the cluster runs as root.
    #[arg(long, env = "PLUGFEST_SUDO", value_parser = clap::builder::FalseyValueParser::new())]
    sudo: bool,
    #[command(flatten)]
    release: Release,
    /// Shortened or default Kubernetes timers [default: fast]
    #[arg(long, env = "PLUGFEST_TIMERS", value_enum)]
    timers: Option<Timers>,
    /// kind: the node image [default: ours if it is there, else kind's own]
    #[arg(long, env = "PLUGFEST_KIND_IMAGE", value_name = "IMAGE")]
    kind_image: Option<String>,
    #[command(flatten)]
    pub existing: existing::Options,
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

impl Release {
    pub fn kubernetes(&self) -> Result<Kubernetes> {
        match (&self.kubernetes_dir, &self.kubernetes) {
            (Some(directory), _) => match directory.canonicalize() {
                Ok(directory) => Ok(Kubernetes::Directory(directory)),
                Err(error) => Err(Error::Usage(format!(
                    "cannot use --kubernetes-dir {}: {error}",
                    directory.display()
                ))),
            },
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
    fn timers(&self) -> Timers {
        self.timers.unwrap_or(Timers::Fast)
    }

    /// Refuses an option that this kind of cluster would silently ignore.
    fn choice(&self) -> Result<Choice> {
        let choice = match &self.cluster {
            Some(choice) => choice.clone(),
            None if self.kind_image.is_some() => Choice::Kind,
            None if is_root() || self.sudo || self.existing.context.is_some() => Choice::Local,
            None => Docker::find().map(|_| Choice::Kind).map_err(|error| {
                let cause = error.to_string();
                let cause = cause.lines().next().unwrap_or_default();
                Error::unmet(
                    format!("a local cluster needs root, and {cause}"),
                    local::ADD_SUDO,
                )
            })?,
        };
        let is_existing = choice == Choice::Existing;
        let (context, image) = (&self.existing.context, &self.existing.image);
        let why = if self.kind_image.is_some() && choice != Choice::Kind {
            "--kind-image needs --cluster kind"
        } else if (context.is_some() || image.is_some()) && !is_existing {
            "--context and --image need --cluster existing"
        } else if context.is_none() && is_existing {
            "--cluster existing needs --context NAME, so that it is never the wrong one"
        } else if (self.release.is_given() || self.timers.is_some()) && is_existing {
            "an existing cluster has its own release and timers"
        } else {
            return Ok(choice);
        };
        Err(Error::Usage(why.to_owned()))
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
            Choice::Existing => Ok(existing::capabilities(self.existing.allow_disruptive)),
            Choice::Named(name) => Ok(ClusterCapabilities::all(Some(
                self.named(&name)?.record.nodes,
            ))),
        }
    }

    /// Of this machine, where the cluster's containers count against it.
    pub fn inotify_limit(&self) -> Option<usize> {
        local::inotify_limit().filter(|_| self.cluster != Some(Choice::Existing))
    }

    /// Each thing that the cluster needs, and how it is met.
    pub async fn doctor(&self) -> Vec<(&'static str, Result<String>)> {
        let _checking = activity("checking the machine");
        vec![match self.choice() {
            Ok(Choice::Local) => return local::doctor(self.sudo),
            Ok(Choice::Kind) => {
                let found = Docker::find().map(|_| "it answers, and runs as root".to_owned());
                ("Docker", found)
            }
            Ok(Choice::Existing) => {
                let found = existing::connect(self.existing.context()).await;
                ("context", found.map(|(_, it)| it.cluster_url.to_string()))
            }
            Ok(Choice::Named(name)) => {
                let found = self.named(&name).and_then(|it| own::must_be_running(&it));
                ("cluster", found.map(|()| name))
            }
            Err(error) => ("cluster", Err(error)),
        }]
    }

    /// Tells one choice of Kubernetes from another. A build counts by its programs, wherever they are.
    pub fn digest(&self) -> Result<String> {
        let kubernetes = match self.release.kubernetes()? {
            Kubernetes::Release(release) => release.to_string(),
            Kubernetes::Directory(folder) => {
                // One that is missing is named when the cluster starts.
                let digest = |it| digest_of(&folder.join(it)).unwrap_or_default();
                KUBERNETES_PROGRAMS.map(digest).concat()
            }
        };
        let (timers, context) = (self.timers(), self.existing.context());
        Ok(digest_of_text(&format!("{kubernetes} {timers} {context}")))
    }

    fn named(&self, name: &str) -> Result<ClusterFolder> {
        let folder = catalog::find(&Cache::open()?, name)?;
        let record = &folder.record;
        let other_release = self.release.is_given()
            && self.release.kubernetes()?.version()?.to_string() != record.kubernetes;
        match other_release || self.timers.is_some_and(|timers| timers != record.timers) {
            true => Err(Error::Usage(format!(
                "cluster {name} runs Kubernetes {} with {} timers: leave out the options that choose others",
                record.kubernetes, record.timers
            ))),
            false => Ok(folder),
        }
    }

    /// Fills the cache with what [`open`](Self::open) needs.
    pub async fn fetch(&self) -> Result {
        match self.choice()? {
            Choice::Local => Cache::open()?
                .local_programs(&self.release.kubernetes()?)
                .await
                .map(drop),
            Choice::Kind => Cache::open()?.kind().await.map(drop),
            Choice::Existing | Choice::Named(_) => Ok(()),
        }
    }

    pub fn take_release(&mut self, release: semver::Version) {
        self.release.kubernetes = Some(release);
    }

    pub fn is_local(&self) -> bool {
        self.cluster == Some(Choice::Local)
    }

    /// The same options, for `local` where the user has not chosen.
    pub fn or_local(mut self) -> Self {
        if self.kind_image.is_none() {
            self.cluster.get_or_insert(Choice::Local);
        }
        self
    }

    /// `placement` finds the driver in a user's cluster. `clear` gets a named cluster as each killed
    /// run had it, since that run's driver may have the name of this one's.
    pub async fn open<P: Future<Output = Result<Placement>>, C: Future<Output = ()>>(
        &self,
        nodes: usize,
        placement: impl FnOnce(kube::Client) -> P,
        clear: impl Fn(Shared) -> C,
        stop: &CancellationToken,
    ) -> Result<Shared> {
        let folder = match self.choice()? {
            Choice::Local | Choice::Kind => return self.create(None, nodes, stop).await,
            Choice::Existing => {
                let cluster = Existing::open(&self.existing, nodes, placement, stop).await?;
                return Ok(Arc::new(cluster));
            }
            Choice::Named(name) => self.named(&name)?,
        };
        let folder = unless_stopped(stop, LockedFolder::wait_for(&folder)).await?;
        let _joining = activity(format!("preparing cluster {}", folder.name));
        own::must_be_running(&folder)?;
        for id in folder.unfinished_runs()? {
            mention(format_args!("removing what the killed run {id} left"));
            let removal = clear(own::join(folder.clone(), id, stop).await?);
            // What a stop leaves undone is still on record for the next try.
            (stop.run_until_cancelled(removal).await).ok_or(Error::Interrupted)?;
        }
        let id = random_hex(3)?;
        let cluster = own::join(folder.clone(), id.clone(), stop).await?;
        folder.begin_run(&id).map(|()| cluster)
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
        let sources = || Ok::<_, Error>((Cache::open()?, self.release.kubernetes()?));
        let record = |provider, release: &_| Record::new(provider, nodes, release, self.timers());
        match self.choice()? {
            Choice::Local => {
                local::preflight(self.sudo)?;
                let (cache, kubernetes) = sources()?;
                let programs = unless_stopped(stop, cache.local_programs(&kubernetes)).await?;
                let release = kubernetes.version()?;
                local::must_suit(&release, &programs)?;
                let record = record(Provider::Local, &release)?;
                let start = |folder| Local::up(folder, &programs, release, self.sudo, stop);
                own::up(&cache, name, record, start).await
            }
            Choice::Kind => {
                let ((cache, kubernetes), image) = (sources()?, self.kind_image.clone());
                let tools = kind::prepare(&cache, image, kubernetes, stop).await?;
                let record = record(Provider::Kind, &tools.release)?;
                own::up(&cache, name, record, |folder| Kind::up(folder, tools, stop)).await
            }
            _ => Err(Error::Usage(
                "--cluster takes `local` or `kind` here".to_owned(),
            )),
        }
    }
}

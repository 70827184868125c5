//! Real Kubernetes clusters. Nothing outside this module knows which kind it has.

mod home;
mod image;
mod local;
mod options;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use kube::config::{KubeConfigOptions, Kubeconfig};

pub use self::home::Home;
pub use self::image::Image;
pub use self::local::{keeper, node};
pub use self::options::{Abilities, Options, Timers};
use crate::error::{Doing, Result};
use crate::gate::Address;
use crate::probe::{Connect, Probe, Request};
use crate::scenario::{NodeNumber, Process};

pub const KUBELET_DIR: &str = "/var/lib/kubelet";

#[async_trait]
pub trait Cluster: Send + Sync {
    fn facts(&self) -> &Facts;

    /// The way to a node's probe.
    fn connector(&self, node: NodeNumber) -> Connect;

    /// How to crash one of Kubernetes' own components, where that is possible.
    fn switch(&self, process: Process) -> Option<Switch>;

    /// Puts this executable on every node, as a program and as an image.
    async fn install(&self, probes: &[Probe]) -> Result<Installed>;

    /// Removes a cluster that was made for this run.
    async fn close(&self) -> Result;

    /// Leaves the cluster running, and says how to reach it and remove it.
    fn keep(&self) -> Result<String>;
}

#[derive(Clone)]
pub struct Facts {
    pub client: kube::Client,
    /// The names of the nodes that take pods.
    pub nodes: Vec<String>,
    /// The API server, as the nodes reach it.
    pub api: Address,
    /// A directory on the nodes for the volumes of a driver that we run.
    pub volumes_dir: PathBuf,
    /// It goes when the run ends, so nothing in it needs deleting for its own sake.
    pub is_throwaway: bool,
    pub abilities: Abilities,
}

pub struct Switch {
    /// The node whose probe carries the requests out.
    pub node: NodeNumber,
    pub kill: Vec<Request>,
    pub start: Vec<Request>,
    /// What prints its log.
    pub log: Request,
    /// Its kubeconfig and a token for the same user, where an API gate can go in front of it.
    pub credentials: Option<(PathBuf, String)>,
}

impl Switch {
    /// For a process that a probe runs.
    pub fn of_process(node: NodeNumber, name: String) -> Self {
        let (kill, start) = (
            vec![Request::Kill(name.clone())],
            vec![Request::Start(name.clone())],
        );
        Self {
            node,
            kill,
            start,
            log: Request::Log(name),
            credentials: None,
        }
    }
}

#[derive(Clone)]
pub struct Installed {
    /// The start of a command line that runs this executable on a node.
    pub program: Vec<String>,
    pub image: String,
    pub pull_policy: &'static str,
    /// A Secret to copy into each namespace.
    pub pull_secret: Option<serde_json::Value>,
}

impl Installed {
    /// The command line of a hidden subcommand.
    pub fn internal(&self, args: &[&str]) -> Vec<String> {
        let args = ["internal"].iter().chain(args).map(|arg| arg.to_string());
        self.program.iter().cloned().chain(args).collect()
    }
}

pub type Shared = Arc<dyn Cluster>;

async fn client_from(kubeconfig: &std::path::Path) -> Result<kube::Client> {
    let doing = format!("use {}", kubeconfig.display());
    let kubeconfig = Kubeconfig::read_from(kubeconfig).doing(&doing)?;
    let config =
        kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    // Our own clusters are on loopback, where no proxy of the user's could reach them.
    let mut config = config.doing(&doing)?;
    config.proxy_url = None;
    kube::Client::try_from(config).doing(doing)
}

pub async fn api_is_ready(client: &kube::Client) -> Result {
    let request = http::Request::get("/readyz")
        .body(Vec::new())
        .doing("ask the API server")?;
    client
        .request_text(request)
        .await
        .map(drop)
        .doing("ask whether the API server is ready")
}

/// A node keeps its taint for a moment after it is Ready.
pub fn node_is_ready(node: &k8s_openapi::api::core::v1::Node) -> Result {
    let mut conditions = node
        .status
        .iter()
        .flat_map(|it| it.conditions.iter().flatten());
    let mut taints = node.spec.iter().flat_map(|it| it.taints.iter().flatten());
    let why_not = match conditions.find(|it| it.type_ == "Ready") {
        Some(ready) if ready.status == "True" => taints
            .find(|it| it.effect != "PreferNoSchedule")
            .map(|it| format!("it has the taint {}", it.key)),
        ready => Some(
            ready
                .and_then(|it| it.message.clone())
                .unwrap_or("it has not reported".to_owned()),
        ),
    };
    why_not.map_or(Ok(()), |why| Err(crate::error::Error::Reported(why)))
}

//! Real Kubernetes clusters. Nothing outside this module knows which kind it has.

mod backend_network;
pub mod environment;
mod existing;
mod files;
mod home;
mod image;
mod killed;
mod kind;
mod kubeadm;
mod local;
mod options;
mod record;
mod tokens;

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use kube::config::{KubeConfigOptions, Kubeconfig};
pub use plugfest_agent::on_node::KUBELET_DIR;
use plugfest_agent::on_node::SHARED_DIR;

pub use self::backend_network::BackendNetwork;
pub use self::home::ClusterFolder;
pub use self::image::{ARCHITECTURE, HOLDER, Image, LAUNCHER, LIBRARIES, libraries_of};
pub use self::killed::{clean_context, clean_named};
pub use self::kind::node_image::build as build_node_image;
pub use self::kind::{Docker, keeper as kind_keeper};
pub use self::local::{keeper, node};
pub use self::options::{Options, Release, Timers};
use self::record::Record;
use crate::error::{Doing, Error, Result};
use crate::gate::Address;
use crate::objects::{items, text};
use crate::probe::{Connect, Probe, Request};
use crate::scenario::{Component, NodeNumber, Process};

const PROBE_SOCKET: &str = "/run/plugfest/probe.sock";
const PROBE_ARGS: [&str; 5] = [
    "probe",
    "--socket",
    PROBE_SOCKET,
    "--logs",
    "/run/plugfest/logs",
];

#[async_trait]
pub trait Cluster: Send + Sync {
    fn facts(&self) -> &Facts;

    /// The way to a node's probe.
    fn connector(&self, node: NodeNumber) -> Connect;

    /// How to crash one of Kubernetes' own components, where that is possible.
    fn process_control(&self, process: Process) -> Option<ProcessControl>;

    /// Puts this executable on every node, as a program and as an image.
    async fn install(&self, probes: &[Probe]) -> Result<Installed>;

    /// Gives every node the images of an archive, in the format of `docker save`. The nodes of a
    /// user's cluster have to pull theirs.
    async fn load_image(&self, _archive: &Path, _: &[Probe]) -> Result {
        Ok(())
    }

    /// It may run Docker's command.
    fn backend_network(&self) -> Result<BackendNetwork>;

    /// How the nodes reach a port that is published at the backend network's address.
    async fn lead_to(&self, published: SocketAddr, _: &[Probe]) -> Result<SocketAddr> {
        Ok(published)
    }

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
    /// The nodes with a probe: none, or those above and perhaps a control plane after them.
    pub probed: Vec<String>,
    /// Marks all that this run makes in the cluster.
    pub run_id: String,
    /// The API server, as the nodes reach it.
    pub api: Address,
    /// A directory on the nodes for the volumes of a driver that we run.
    pub volumes_dir: PathBuf,
    /// It goes when the run ends, so nothing in it needs deleting for its own sake.
    pub is_throwaway: bool,
    pub capabilities: ClusterCapabilities,
}

/// Where the driver is, in a cluster that has it already.
#[derive(Default)]
pub struct Placement {
    /// Trials prefer these nodes.
    pub served: Vec<String>,
    /// These need a probe too, for the gates.
    pub controllers: Vec<String>,
}

/// What a cluster can do. Each `Err` says why not.
#[derive(Clone, Debug)]
pub struct ClusterCapabilities {
    /// Nothing where it gets as many as the scenarios need.
    pub nodes: Option<usize>,
    /// Run our programs on the nodes, and inspect them.
    pub reach_nodes: Result<(), String>,
    /// Crash a shared component, or edit a Node.
    pub disrupt: Result<(), String>,
    /// Put an API gate in front of Kubernetes' own components.
    pub gate_kubernetes: Result<(), String>,
    /// More clusters like it are cheap, so disruptive trials need not wait for each other.
    pub multiplies: bool,
}

impl ClusterCapabilities {
    fn all(nodes: Option<usize>) -> Self {
        Self {
            nodes,
            reach_nodes: Ok(()),
            disrupt: Ok(()),
            gate_kubernetes: Ok(()),
            multiplies: nodes.is_none(),
        }
    }
}

pub struct ProcessControl {
    /// The node whose probe carries the requests out.
    pub node: NodeNumber,
    pub kill: Vec<Request>,
    pub start: Vec<Request>,
    /// What prints its log.
    pub log: Request,
    /// Its kubeconfig and a token for the same user, where an API gate can go in front of it.
    pub credentials: Option<(PathBuf, String)>,
    /// The way to the probe leads through it, so it cannot stay down: `start` kills it first.
    pub carries_probe: bool,
}

impl ProcessControl {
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
            carries_probe: false,
        }
    }
}

#[derive(Clone)]
pub struct Installed {
    /// The start of a command line that runs this executable on a node.
    pub program: Vec<String>,
    /// Likewise for any other program, so that it finds the node's own files and tools.
    pub on_node: Vec<String>,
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

/// For a cluster of ours.
async fn config_from(kubeconfig: &Path) -> Result<kube::Config> {
    let doing = format!("use {}", kubeconfig.display());
    let kubeconfig = Kubeconfig::read_from(kubeconfig).doing(&doing)?;
    config_of(kubeconfig, None).await.doing(doing)
}

async fn client_from(kubeconfig: &Path) -> Result<kube::Client> {
    let client = kube::Client::try_from(config_from(kubeconfig).await?);
    client.doing(format!("use {}", kubeconfig.display()))
}

/// As in kubectl, the proxy variables do not apply to a server on loopback, where all of ours are.
async fn config_of(
    mut kubeconfig: Kubeconfig,
    context: Option<String>,
) -> Result<kube::Config, kube::config::KubeconfigError> {
    // Given any proxy, kube does not read the variables, which it might fail to parse.
    const NO_PROXY: &str = "direct.invalid";
    for cluster in (kubeconfig.clusters.iter_mut()).filter_map(|it| it.cluster.as_mut()) {
        if cluster.server.as_deref().is_some_and(is_on_loopback) {
            cluster.proxy_url.get_or_insert(NO_PROXY.to_owned());
        }
    }
    let options = KubeConfigOptions {
        context,
        ..Default::default()
    };
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await?;
    config.proxy_url.take_if(|it| it.host() == Some(NO_PROXY));
    Ok(config)
}

fn is_on_loopback(url: &str) -> bool {
    let url = url.parse::<http::Uri>().unwrap_or_default();
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback())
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

fn kubelet_is_ready(node: &serde_json::Value) -> Result {
    match items(node, "/status/conditions").find(|it| it["type"] == "Ready") {
        Some(ready) if ready["status"] == "True" => Ok(()),
        Some(ready) => Err(Error::Reported(text(ready, "/message").to_owned())),
        None => Err(Error::Reported("it has not reported".to_owned())),
    }
}

/// A node keeps its taint for a moment after it is Ready.
fn node_is_ready(node: &serde_json::Value) -> Result {
    kubelet_is_ready(node)?;
    match items(node, "/spec/taints").find(|it| it["effect"] != "PreferNoSchedule") {
        Some(taint) => Err(Error::Reported(format!(
            "it has the taint {}",
            text(taint, "/key")
        ))),
        None => Ok(()),
    }
}

/// Nothing for a component that is not Kubernetes' own.
fn program_of(component: Component) -> Option<&'static str> {
    match component {
        Component::Kubelet => Some("kubelet"),
        Component::ControllerManager => Some("kube-controller-manager"),
        Component::Scheduler => Some("kube-scheduler"),
        Component::ApiServer => Some("kube-apiserver"),
        _ => None,
    }
}

/// More of kubelet's settings under fast timers: a driver's container that a step has killed comes
/// back at once, however often that was done.
fn fast_restarts(release: &str) -> &'static str {
    match semver::Version::parse(release).map_or(0, |it| it.minor) {
        ..32 => "",
        32..35 => {
            "crashLoopBackOff: {maxContainerRestartPeriod: 1s}\nfeatureGates: {KubeletCrashLoopBackOffMax: true}\n"
        }
        _ => "crashLoopBackOff: {maxContainerRestartPeriod: 1s}\n",
    }
}

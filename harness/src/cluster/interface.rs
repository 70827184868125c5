//! What every kind of cluster offers.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use plugfest_agent::on_node::KUBELET_DIR;

use super::api::client_from;
use super::backend_network::BackendNetwork;
use super::turn::LockedFolder;
use crate::error::Result;
use crate::gate::Address;
use crate::probe::{Connect, Probe, Request};
use crate::scenario::{NodeNumber, Process};

pub const PROBE_SOCKET: &str = "/run/plugfest/probe.sock";
pub const PROBE_ARGS: [&str; 5] = [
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
    async fn address_for_nodes(&self, published: SocketAddr, _: &[Probe]) -> Result<SocketAddr> {
        Ok(published)
    }

    /// Nothing for a cluster that serves Services by itself.
    async fn service_programs(&self) -> Result<Option<ServicePrograms>> {
        Ok(None)
    }

    /// Lets the nodes run what is copied into this folder of theirs.
    async fn allow_programs_in(&self, _: &Path) -> Result {
        Ok(())
    }

    /// Nothing unless the cluster is one of ours.
    fn own_nodes(&self) -> Option<&dyn OwnNodes> {
        None
    }

    /// Removes a cluster that was made for this run.
    async fn close(&self) -> Result;

    /// Leaves the cluster running, and says how to reach it and remove it.
    fn keep(&self) -> Result<String>;
}

/// What can be done with the nodes of a cluster of ours. The first must never lose its power.
#[async_trait]
pub trait OwnNodes: Send + Sync {
    fn folder(&self) -> &LockedFolder;

    /// Ends its processes, and with them its mounts and its `/run`. It may be off already.
    async fn kill(&self, node: NodeNumber) -> Result;

    /// Returns once it can be reached through a new probe.
    async fn boot(&self, node: NodeNumber) -> Result;

    /// After a boot, unless the node does that by itself.
    async fn start_kubelet(&self, node: NodeNumber, probe: &Probe) -> Result;

    /// Of its pods, where the Node does not say.
    fn pod_network(&self, node: NodeNumber) -> Option<String>;

    fn api_port(&self) -> u16;

    /// The API server's certificate and its key, on the first node.
    fn api_identity(&self) -> [PathBuf; 2];
}

pub struct ServicePrograms {
    pub kube_proxy: PathBuf,
    pub coredns: PathBuf,
    /// Where kubelet tells pods to ask. It is the first node's.
    pub dns_address: Ipv4Addr,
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
    pub kubelet_dir: PathBuf,
    /// It goes when the run ends, so nothing in it needs deleting for its own sake.
    pub is_throwaway: bool,
    pub capabilities: ClusterCapabilities,
}

impl LockedFolder {
    pub async fn facts(
        &self,
        run_id: String,
        nodes: Vec<String>,
        api: Address,
        volumes_dir: PathBuf,
    ) -> Result<Facts> {
        Ok(Facts {
            client: client_from(&self.kubeconfig()).await?,
            probed: nodes.clone(),
            nodes,
            run_id,
            api,
            volumes_dir,
            kubelet_dir: KUBELET_DIR.into(),
            is_throwaway: self.is_throwaway,
            capabilities: ClusterCapabilities::all(Some(self.record.nodes)),
        })
    }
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
    /// Take a node's power, its network or its pods away.
    pub lose_nodes: Result<(), String>,
    /// More clusters like it are cheap, so disruptive trials need not wait for each other.
    pub multiplies: bool,
}

impl ClusterCapabilities {
    pub(super) fn all(nodes: Option<usize>) -> Self {
        Self {
            nodes,
            reach_nodes: Ok(()),
            disrupt: Ok(()),
            gate_kubernetes: Ok(()),
            lose_nodes: Ok(()),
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
        let kill = vec![Request::Kill(name.clone())];
        let start = vec![Request::Start(name.clone())];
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
    /// On a cluster of ours, whose nodes are given the image.
    pub(super) fn loaded(program: Vec<String>, image: String) -> Self {
        Self {
            program,
            on_node: Vec::new(),
            image,
            pull_policy: "Never",
            pull_secret: None,
        }
    }

    /// The command line of a hidden subcommand.
    pub fn internal(&self, args: &[&str]) -> Vec<String> {
        let args = ["internal"].iter().chain(args).map(|arg| arg.to_string());
        self.program.iter().cloned().chain(args).collect()
    }
}

pub type Shared = Arc<dyn Cluster>;

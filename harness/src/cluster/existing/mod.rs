//! A cluster that the user already has. All that a run makes there bears the run's label, and
//! nothing else is judged, changed or deleted.

mod access;
mod choice;
mod liveness;
mod probe_pods;

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use kube::{Client, Config};
use plugfest_agent::on_node::{KUBELET_DIR, SHARED_DIR};
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use self::access::{IN_CLUSTER, client_of, connect};
use self::choice::choose_nodes;
use self::probe_pods::ProbePods;
use super::backend_network::BackendNetwork;
use super::image::{ENTRYPOINT, Image};
use super::interface::{Cluster, ClusterCapabilities, Facts, Installed, Placement, ProcessControl};
use super::turn::use_as_existing;
use super::{catalog, kubeadm};
use crate::cache::Cache;
use crate::console::{mention, warn};
use crate::error::{Error, Result};
use crate::objects::{ACCOUNTS, NAMESPACES, NODES, PODS, Run, SECRETS, status_of};
use crate::probe::{Connect, Probe, Request};
use crate::progress::activity;
use crate::scenario::{Component, NodeNumber, Process};
use crate::system::{blocking, random_hex, unless_stopped, until};

const CLOSE_TIME: Duration = Duration::from_secs(180);

#[derive(Clone, Debug, clap::Args)]
#[group(id = "existing-options")]
pub struct Options {
    /// existing: the context of your kubeconfig
    #[arg(long, env = "PLUGFEST_CONTEXT", value_name = "NAME")]
    pub context: Option<String>,
    /// existing: plugfest's image, where the nodes can pull it
    #[arg(long, env = "PLUGFEST_IMAGE", value_name = "IMAGE")]
    pub image: Option<String>,
    /// existing: the Secret that pulling it needs
    #[arg(
        long,
        env = "PLUGFEST_IMAGE_PULL_SECRET",
        value_name = "[NAMESPACE/]NAME",
        requires = "image"
    )]
    pub image_pull_secret: Option<String>,
    /// existing: also run the trials that crash a shared component or edit a Node
    #[arg(long, env = "PLUGFEST_ALLOW_DISRUPTIVE", value_parser = clap::builder::FalseyValueParser::new())]
    pub allow_disruptive: bool,
}

impl Options {
    pub fn context(&self) -> &str {
        self.context.as_deref().unwrap_or_default()
    }
}

pub struct Existing {
    context: String,
    run: Run,
    pods: ProbePods,
    facts: Facts,
    installed: Installed,
    /// Each with the number of the probe that can crash it.
    crashable: Vec<(Process, NodeNumber)>,
    _heartbeat: AbortOnDropHandle<()>,
    /// Where it is one of our named clusters.
    _in_use: Option<std::fs::File>,
}

pub fn capabilities(allow_disruptive: bool) -> ClusterCapabilities {
    ClusterCapabilities {
        disrupt: allow_disruptive
            .then_some(())
            .ok_or("it disturbs the whole cluster, which needs --allow-disruptive".to_owned()),
        gate_kubernetes: Err(
            "it puts a gate in front of Kubernetes' own components, which needs a cluster of ours"
                .to_owned(),
        ),
        lose_nodes: Err(
            "it takes a node away, which plugfest does only on a cluster of its own".to_owned(),
        ),
        multiplies: false,
        ..ClusterCapabilities::all(None)
    }
}

impl Existing {
    pub async fn open<F: Future<Output = Result<Placement>>>(
        options: &Options,
        most_nodes: usize,
        placement: impl FnOnce(Client) -> F,
        stop: &CancellationToken,
    ) -> Result<Self> {
        let planned = Self::plan(options, most_nodes, placement);
        let (mut cluster, control_plane) = unless_stopped(stop, planned).await?;
        let started = unless_stopped(stop, async {
            let _starting = activity("starting the probes' pods");
            cluster.start_probes().await?;
            if options.allow_disruptive {
                cluster.find_crashable(control_plane).await;
            }
            Ok(())
        });
        if let Err(error) = started.await {
            cluster.facts.probed.clear();
            return cluster.close().await.and(Err(error));
        }
        Ok(cluster)
    }

    /// Nothing if that run is alive. It has its probes if those still run.
    pub async fn if_abandoned(context: &str, config: &Config, run: Run) -> Result<Option<Self>> {
        if liveness::is_alive(&run).await? {
            mention(format_args!("run {} is alive, so it is left alone", run.id));
            return Ok(None);
        }
        let (image, kubelet_dir, nodes) = ProbePods::of(&run).running().await?;
        let installed = in_probe_pods(image, "IfNotPresent");
        let mut cluster = Self::new(context, config, run, nodes, installed).await?;
        cluster.facts.kubelet_dir = kubelet_dir.into();
        Ok(Some(cluster))
    }

    /// It makes nothing in the cluster. Returns the control plane too, if that is to have a probe.
    async fn plan<F: Future<Output = Result<Placement>>>(
        options: &Options,
        most_nodes: usize,
        placement: impl FnOnce(Client) -> F,
    ) -> Result<(Self, Option<String>)> {
        let context = options.context();
        let (client, config) = connect(context).await?;
        let placement = placement(client.clone()).await?;
        let all = NODES.all(&client).read_all("").await?;
        let (nodes, control_plane) = choose_nodes(&all, &placement.served, most_nodes)?;
        let installed = installed(options, &client, &config.default_namespace).await?;
        let id = random_hex(3)?;
        let mut cluster = Self::new(context, &config, Run { client, id }, nodes, installed).await?;
        cluster.facts.capabilities = ClusterCapabilities {
            nodes: Some(cluster.facts.nodes.len()),
            ..capabilities(options.allow_disruptive)
        };
        let control_plane = control_plane.filter(|_| options.allow_disruptive);
        for node in control_plane.iter().chain(&placement.controllers) {
            if options.allow_disruptive && !cluster.facts.probed.contains(node) {
                cluster.facts.probed.push(node.clone());
            }
        }
        if let Some(folder) = catalog::behind(&config).await? {
            cluster._in_use = Some(use_as_existing(&folder)?);
        }
        Ok((cluster, control_plane))
    }

    async fn new(
        context: &str,
        config: &Config,
        run: Run,
        nodes: Vec<String>,
        installed: Installed,
    ) -> Result<Self> {
        let pods = ProbePods::of(&run);
        let facts = Facts {
            api: access::api_from_inside(&run.client, config).await?,
            client: run.client.clone(),
            probed: nodes.clone(),
            nodes,
            volumes_dir: Path::new(SHARED_DIR).join(format!("plugfest-{}", run.id)),
            kubelet_dir: KUBELET_DIR.into(),
            run_id: run.id.clone(),
            is_throwaway: false,
            capabilities: capabilities(false),
        };
        let _heartbeat = run.beat(pods.namespace.clone());
        Ok(Self {
            context: context.to_owned(),
            run,
            pods,
            facts,
            installed,
            crashable: Vec::new(),
            _heartbeat,
            _in_use: None,
        })
    }

    async fn start_probes(&mut self) -> Result {
        let (client, namespace) = (&self.run.client, &self.pods.namespace);
        let mut manifest = self.run.named(namespace);
        manifest["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = json!("privileged");
        let created = async {
            NAMESPACES.all(client).create(&manifest).await?;
            let account = self.run.named("default");
            ACCOUNTS.within(client, namespace).ensure(&account).await?;
            if let Some(secret) = &self.installed.pull_secret {
                let secret = self.run.label(secret.clone());
                SECRETS.within(client, namespace).create(&secret).await?;
            }
            let finder = probe_pods::finder(&self.facts.nodes[0], &self.installed);
            PODS.within(client, namespace)
                .create(&self.run.label(finder))
                .await?;
            let kubelet_dir = self.pods.kubelet_dir().await?;
            for (number, node) in (1..).zip(&self.facts.probed) {
                let pod = probe_pods::manifest(number, node, &self.installed, &kubelet_dir);
                PODS.within(client, namespace)
                    .create(&self.run.label(pod))
                    .await?;
            }
            Ok(kubelet_dir)
        };
        match created.await {
            Err(error) if matches!(status_of(&error), Some(400 | 403 | 422)) => {
                let error = error.explain();
                warn(format_args!("the nodes cannot be inspected: {error}"));
                let why = "this cluster forbids the privileged pod that nodes are reached through";
                self.facts.capabilities.reach_nodes = Err(why.to_owned());
                self.facts.probed.clear();
                Ok(())
            }
            Err(error) => Err(error),
            Ok(kubelet_dir) => {
                self.facts.kubelet_dir = kubelet_dir.into();
                let names = Vec::from_iter((1..=self.facts.probed.len()).map(probe_pods::name));
                let starts = names.iter().map(|it| self.pods.await_start(it));
                try_join_all(starts).await.map(drop)
            }
        }
    }

    async fn find_crashable(&mut self, control_plane: Option<String>) {
        let probed = &self.facts.probed;
        let kubelets = 1..=self.facts.nodes.len().min(probed.len());
        let mut candidates = Vec::from_iter(kubelets.map(|it| (Component::Kubelet, it, it)));
        if let Some(index) = control_plane.and_then(|it| probed.iter().position(|node| *node == it))
        {
            use Component::{ApiServer, ControllerManager, Scheduler};
            candidates
                .extend([ApiServer, ControllerManager, Scheduler].map(|it| (it, 1, index + 1)));
        }
        for (component, node, number) in candidates {
            let check = kubeadm::command("check", component).unwrap_or_default();
            let mut args = vec!["on-node"];
            args.extend(check.iter().map(String::as_str));
            if self.pods.run(number, &args).await.is_ok() {
                self.crashable.push((Process { component, node }, number));
            }
        }
    }
}

async fn installed(
    options: &Options,
    client: &Client,
    default_namespace: &str,
) -> Result<Installed> {
    let mut pull_secret = None;
    if let Some(given) = &options.image_pull_secret {
        let (namespace, name) = given.split_once('/').unwrap_or((default_namespace, given));
        let Some(secret) = SECRETS.within(client, namespace).get(name).await? else {
            return Err(Error::unmet(
                format!("there is no Secret {name} in namespace {namespace}"),
                "give --image-pull-secret as NAMESPACE/NAME",
            ));
        };
        let (kind, data) = (&secret["type"], &secret["data"]);
        pull_secret = Some(json!({"metadata": {"name": name}, "type": kind, "data": data}));
    }
    let (image, pull_policy) = match &options.image {
        Some(image) => (image.clone(), "IfNotPresent"),
        // A cluster that this executable started has its image.
        None => (
            blocking(|| Ok(Image::of_this_executable(Cache::open()?.root())?.name)).await?,
            "Never",
        ),
    };
    Ok(Installed {
        pull_secret,
        ..in_probe_pods(image, pull_policy)
    })
}

fn in_probe_pods(image: String, pull_policy: &'static str) -> Installed {
    Installed {
        program: vec![ENTRYPOINT.to_owned()],
        on_node: [ENTRYPOINT, "internal", "on-node"]
            .map(str::to_owned)
            .to_vec(),
        image,
        pull_policy,
        pull_secret: None,
    }
}

#[async_trait]
impl Cluster for Existing {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn connector(&self, node: NodeNumber) -> Connect {
        self.pods.connector(node)
    }

    fn process_control(&self, process: Process) -> Option<ProcessControl> {
        let (_, probe) = self.crashable.iter().find(|(it, _)| *it == process)?;
        let on_node = &self.installed.on_node;
        let mut control = kubeadm::process_control(*probe, process.component, on_node)?;
        if matches!(process.component, Component::Kubelet | Component::ApiServer) {
            let kill = std::mem::take(&mut control.kill);
            control.start = vec![Request::Sequence([kill, control.start].concat())];
            control.carries_probe = true;
        }
        Some(control)
    }

    async fn install(&self, _: &[Probe]) -> Result<Installed> {
        Ok(self.installed.clone())
    }

    /// Some systems mount `/var` with `noexec`. The tmpfs goes when the folder is removed.
    async fn allow_programs_in(&self, folder: &Path) -> Result {
        let args = ["allow-programs", &folder.to_string_lossy()];
        let each = (1..=self.facts.probed.len()).map(|it| self.pods.run(it, &args));
        try_join_all(each).await.map(drop)
    }

    fn backend_network(&self) -> Result<BackendNetwork> {
        Err(Error::unmet(
            "the nodes of an existing cluster cannot reach containers on this machine",
            "leave `backends` out of the driver file and run them yourself, or use --cluster kind",
        ))
    }

    async fn close(&self) -> Result {
        let _closing = activity("removing the run's namespaces");
        let namespaces = NAMESPACES.all(&self.run.client);
        let mark = format!("plugfest-{}", self.run.id);
        let mut outcome = Ok(());
        for number in 1..=self.facts.probed.len() {
            outcome = outcome.and(self.pods.run(number, &["scrub", &mark]).await);
            // kubelet made it for the pod. It stays if it has something in it, or is a mount point,
            // which only the node's own namespace can tell.
            let rmdir = ["on-node", "rmdir", SHARED_DIR];
            let _ = self.pods.run(number, &rmdir).await;
        }
        namespaces.delete(&self.pods.namespace, false).await?;
        let are_gone = || async {
            let left = namespaces.names(&self.run.selector()).await?;
            let remedy = format!("`plugfest cluster clean --context {}`", self.context);
            let problem = |it| format!("namespace {it} is still there");
            (left.first()).map_or(Ok(()), |it| Err(Error::unmet(problem(it), remedy)))
        };
        outcome.and(until(CLOSE_TIME, are_gone).await)
    }

    fn keep(&self) -> Result<String> {
        Ok(format!(
            "the objects labelled {} are kept: `plugfest cluster clean --context {}` removes them",
            self.run.selector(),
            self.context
        ))
    }
}

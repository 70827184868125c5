//! A driver that the probes run as plain processes, with our own sidecars: the loop driver, or a
//! vendor's bare binary.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use futures::future::try_join_all;
use plugfest_agent::on_node::Launch;
use plugfest_agent::protocol::Description;
use plugfest_fixtures::files::{self, fill};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::endpoint::{CONTROLLER, Endpoint, node_plugin};
use super::nodes::csi_drivers;
use super::sidecars::Sidecars;
use super::spec::{self, KUBECONFIG, Values};
use super::upload::upload;
use crate::error::{Error, Result};
use crate::objects::{Grant, Object, RUN_LABEL, parse_manifests};
use crate::probe::{Program, Request};
use crate::probed_cluster::ProbedCluster;
use crate::progress::activity;
use crate::scenario::{NodeNumber, Process};
use crate::system::{lock, until};

pub const LOOP_DRIVER: &str = "loop.plugfest.test";

pub struct Programs {
    /// How many of the first nodes have the driver.
    pub nodes: usize,
    /// Or else the first node's process is the controller too.
    has_a_controller: bool,
    start_time: Duration,
    /// What each process was started with, for a node that is rebooted.
    starts: Mutex<BTreeMap<Process, Vec<Request>>>,
    pub sidecars: OnceCell<Sidecars>,
}

impl Programs {
    fn new(nodes: usize, has_a_controller: bool, start_time: Duration) -> Self {
        let (starts, sidecars) = Default::default();
        Self {
            nodes,
            has_a_controller,
            start_time,
            starts,
            sidecars,
        }
    }

    async fn run(
        &self,
        probed: &ProbedCluster,
        process: Process,
        requests: Vec<Request>,
    ) -> Result {
        lock(&self.starts)
            .entry(process)
            .or_default()
            .extend(requests.clone());
        probed.probe(process.node).run(requests).await
    }

    /// Starts what a rebooted node had.
    pub async fn start_on(&self, probed: &ProbedCluster, node: NodeNumber) -> Result {
        let Some(requests) = lock(&self.starts).get(&node_plugin(node)).cloned() else {
            return Ok(());
        };
        probed.probe(node).run(requests).await?;
        self.await_plugin(probed, node_plugin(node)).await.map(drop)
    }

    pub async fn start_loop_driver(probed: &ProbedCluster, start_time: Duration) -> Result<Self> {
        let folder = probed.folder();
        let programs = Self::new(nodes_sharing(probed, &folder).await?, true, start_time);
        let start = |process| {
            let args = [
                "driver",
                &format!("--socket={}", socket(probed, process, "driver").display()),
                &format!("--name={}.{LOOP_DRIVER}", probed.run.id),
                &format!("--node={}", probed.probe(process.node).node),
                &format!("--state-dir={}", folder.display()),
            ];
            let argv = probed.installed.internal(&args);
            programs.run(
                probed,
                process,
                spawn(probed, process, argv, BTreeMap::new()),
            )
        };
        try_join_all(programs.processes().map(start)).await?;
        Ok(programs)
    }

    pub async fn start(
        probed: &ProbedCluster,
        given: &spec::Programs,
        values: &Values,
        kubeconfig: Option<String>,
        nodes: usize,
        start_time: Duration,
    ) -> Result<Self> {
        let programs = Self::new(nodes, given.controller.is_some(), start_time);
        let (state, uploads) = (probed.folder().join("state"), probed.uploads());
        probed.cluster.allow_programs_in(&uploads).await?;
        let kubeconfig_path = probed.scratch().join("driver.kubeconfig");
        for process in programs.processes() {
            let probe = probed.probe(process.node);
            let write = kubeconfig.iter().map(|it| Request::Write {
                path: kubeconfig_path.clone(),
                content: it.clone(),
            });
            programs.run(probed, process, write.collect()).await?;
            let command = given.controller.as_ref().filter(|_| process == CONTROLLER);
            let command = command.unwrap_or(&given.node);
            let values = (values.clone())
                .with("socket", socket(probed, process, "driver").display())
                .with("node", &probe.node)
                .with("state", state.display())
                .with(KUBECONFIG, kubeconfig_path.display());
            let folders = [state.clone(), probed.plugin_dir()];
            probe.run(folders.map(Request::MakeFolder)).await?;
            let mut argv = upload(probe, &command.program, &uploads).await?;
            argv.extend(command.args.iter().map(|it| values.fill(it)));
            let env = (given.env.iter()).map(|(name, value)| (name.clone(), values.fill(value)));
            let mut env = env.collect();
            if !probed.installed.on_node.is_empty() {
                let path = probed.scratch().join(format!("{process}.json"));
                let content = json!(Launch { argv, env }).to_string();
                argv = (probed.installed).internal(&["launch", &path.display().to_string()]);
                env = BTreeMap::new();
                programs
                    .run(probed, process, vec![Request::Write { path, content }])
                    .await?;
            }
            programs
                .run(probed, process, spawn(probed, process, argv, env))
                .await?;
        }
        Ok(programs)
    }

    /// For a driver that talks to the API server. Nothing says which rights it needs, and it is root on
    /// the nodes anyway, so it gets them all.
    pub async fn kubeconfig(probed: &ProbedCluster, namespace: &str) -> Result<String> {
        probed.run.create_roles(files::DRIVER_ROLE).await?;
        let grants = [Grant::Everywhere("driver")];
        let token = probed
            .run
            .create_account(namespace, "driver", &grants)
            .await?;
        probed.secrets.learn(&token);
        Ok(probed.cluster.facts().api.kubeconfig(&token))
    }

    pub fn processes(&self) -> impl Iterator<Item = Process> {
        let controller = self.has_a_controller.then_some(CONTROLLER);
        controller.into_iter().chain(self.node_plugins())
    }

    fn node_plugins(&self) -> impl Iterator<Item = Process> {
        (1..=self.nodes).map(node_plugin)
    }

    /// The process that does this one's work.
    pub fn serving(&self, process: Process) -> Process {
        match process {
            CONTROLLER if !self.has_a_controller => node_plugin(1),
            process => process,
        }
    }

    pub fn endpoint(&self, probed: &ProbedCluster, process: Process) -> Endpoint {
        Endpoint {
            probe: process.node,
            socket: socket(probed, self.serving(process), "driver"),
        }
    }

    /// Waits until every process answers.
    pub async fn describe(&self, probed: &ProbedCluster) -> Result<Description> {
        let processes = [CONTROLLER].into_iter().chain(self.node_plugins());
        let described = try_join_all(processes.map(|it| self.await_plugin(probed, it))).await?;
        Description::of_both(&described[0], &described[1])
    }

    async fn await_plugin(&self, probed: &ProbedCluster, process: Process) -> Result<Description> {
        let (probe, time) = (probed.probe(process.node), self.start_time);
        let _activity = activity(format!("waiting for the driver ({process}) to answer"));
        let describe = Request::Describe(self.endpoint(probed, process).socket);
        match until(time, || probe.ask(describe.clone())).await {
            Err(error) => {
                let log = (probed.secrets).excerpt(&probe.ask::<String>(self.log(process)).await?);
                let program = format!("the CSI driver ({})", self.serving(process));
                Err(error.not_ready(program, time, log))
            }
            described => described,
        }
    }

    pub fn log(&self, process: Process) -> Request {
        Request::Log(self.serving(process).to_string())
    }

    pub async fn kill(&self, probed: &ProbedCluster, process: Process) -> Result {
        let kill = Request::Kill(self.serving(process).to_string());
        probed.probe(process.node).run([kill]).await
    }

    pub async fn revive(&self, probed: &ProbedCluster, process: Process) -> Result {
        let start = Request::Start(self.serving(process).to_string());
        probed.probe(process.node).run([start]).await?;
        if process.component.is_a_sidecar() {
            return Ok(());
        }
        self.await_plugin(probed, process).await.map(drop)
    }

    /// Makes the driver known to Kubernetes and its kubelets.
    pub async fn register(
        &self,
        probed: &ProbedCluster,
        driver: &Description,
        fields: &Value,
    ) -> Result {
        let (run, kind) = (&probed.run, csi_drivers(&probed.release));
        let version = kind.0.trim_start_matches("storage.k8s.io/");
        let attach = driver.attaches.to_string();
        let values = [("VERSION", version), ("ATTACH", &attach)];
        for mut manifest in parse_manifests(&fill(files::CSI_DRIVER, &values))? {
            manifest["metadata"] = json!({"name": driver.name});
            for (key, value) in fields.as_object().into_iter().flatten() {
                manifest["spec"][key] = value.clone();
            }
            let (objects, manifest) = (kind.all(&run.client), run.label(manifest));
            objects.ensure(&manifest).await?;
            let there: Object = objects.need(&driver.name).await?;
            if there.metadata.label(RUN_LABEL) != Some(&run.id) {
                return Err(Error::unmet(
                    format!("the cluster has a driver {} already", driver.name),
                    "test that one with --storage-class, or give this one another name",
                ));
            }
        }
        for node in 1..=self.nodes {
            let register = Request::Register {
                driver: driver.name.clone(),
                endpoint: socket(probed, node_plugin(node), "gate"),
            };
            self.run(probed, node_plugin(node), vec![register]).await?;
        }
        Ok(())
    }

    /// `namespace` is for their service account, and has the driver's Secret.
    pub async fn start_sidecars(
        &self,
        probed: &ProbedCluster,
        namespace: &str,
        spec: &spec::Spec,
    ) -> Result {
        let gate = socket(probed, self.serving(CONTROLLER), "gate");
        let start = || Sidecars::start(probed, namespace, gate, spec);
        self.sidecars.get_or_try_init(start).await.map(drop)
    }
}

/// Starts a process, and a gate in front of it.
fn spawn(
    probed: &ProbedCluster,
    process: Process,
    argv: Vec<String>,
    env: BTreeMap<String, String>,
) -> Vec<Request> {
    let probe = probed.probe(process.node);
    let program = Program {
        name: process.to_string(),
        argv,
        env,
        lasting: false,
    };
    let gate = Request::CsiGate {
        listen: socket(probed, process, "gate"),
        upstream: socket(probed, process, "driver"),
        node: probe.node.clone(),
    };
    vec![Request::Spawn(program), gate]
}

/// Under kubelet's directory, which kubelet and the probe both see.
fn socket(probed: &ProbedCluster, process: Process, side: &str) -> PathBuf {
    let name = format!("{}-{side}.sock", process.component);
    probed.plugin_dir().join(name)
}

/// All the nodes, if they have the first one's kernel and see its files in `folder`; or else that one.
async fn nodes_sharing(probed: &ProbedCluster, folder: &Path) -> Result<NodeNumber> {
    const BOOT: &str = "/proc/sys/kernel/random/boot_id";
    let (nodes, marker) = (probed.cluster.facts().nodes.len(), folder.join("kernel"));
    // A node of ours that has been rebooted has a boot id of its own.
    if probed.cluster.own_nodes().is_some() {
        return Ok(nodes);
    }
    let read = |node, path: &Path| {
        let request = Request::Read(path.to_owned());
        probed.probe(node).ask::<Option<String>>(request)
    };
    let write = Request::Write {
        path: marker.clone(),
        content: read(1, Path::new(BOOT)).await?.unwrap_or_default(),
    };
    probed.probe(1).run([write]).await?;
    for node in 2..=nodes {
        if read(node, &marker).await? != read(node, Path::new(BOOT)).await? {
            return Ok(1);
        }
    }
    Ok(nodes)
}

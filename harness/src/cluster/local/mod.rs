//! The `local` cluster: Kubernetes' programs as plain processes, in private namespaces.
//!
//! The user's process writes the cluster's directory and starts the [`keeper`], which alone needs
//! root. The keeper makes a [`node`] for each node, and removes everything when the cluster ends.
//! Kubernetes itself is started through the nodes' probes.

mod cgroups;
mod components;
mod control;
mod credentials;
pub mod keeper;
mod network;
pub mod node;
mod preflight;

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::{FusedFuture, try_join_all};
use plugfest_agent::tunnel;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::components::Components;
pub use self::control::{down, is_running};
use self::credentials::Credentials;
pub use self::preflight::{doctor, preflight};
use super::home::{ClusterFolder, KUBECONFIG};
use super::record::{Provider, Record};
use super::{
    BackendNetwork, Cluster, ClusterCapabilities, Facts, Image, Installed, Options, ProcessControl,
    client_from,
};
use crate::cache::Cache;
use crate::error::{Doing, Error, Result};
use crate::excerpt::last_lines;
use crate::gate::Address;
use crate::probe::{Connect, Pipe, Probe, ProbeEvent, Request};
use crate::scenario::{NodeNumber, Process};
use crate::system::{self, OWN_EXECUTABLE, blocking, until};

/// Where every node has the cluster's directory, and the programs.
const HOME: &str = "/run/plugfest/cluster";
const PROGRAMS: &str = "/run/plugfest/programs";
/// Enough for an emulated machine. A program that dies is noticed at once.
const START_TIME: Duration = Duration::from_secs(900);

pub struct Local {
    home: ClusterFolder,
    facts: Facts,
    credentials: Credentials,
    /// The build that the nodes were given when they started.
    installed: Option<Installed>,
    tunnels: std::sync::Mutex<tokio::task::JoinSet<()>>,
}

impl Local {
    pub async fn up(
        options: &Options,
        name: Option<&str>,
        nodes: usize,
        stop: &CancellationToken,
    ) -> Result<Self> {
        preflight(options.sudo)?;
        let (cache, kubernetes) = (Cache::open()?, options.kubernetes()?);
        let programs = stop.run_until_cancelled(cache.local_programs(&kubernetes));
        let programs = programs.await.ok_or(Error::Interrupted)??;
        ClusterFolder::sweep(&cache, Provider::Local).await;
        let release = kubernetes.version()?;
        let record = Record::new(Provider::Local, nodes, &release, options.timers())?;
        let home = ClusterFolder::create(&cache, name, record).await?;
        let started = async {
            let credentials = Credentials::create(&home, nodes)?;
            let port = control::start(&home, &programs, options.sudo, stop).await?;
            let address = Address {
                url: format!("https://127.0.0.1:{port}"),
                authority: credentials.authority.clone(),
            };
            home.write(KUBECONFIG, &address.kubeconfig(&credentials.tokens.admin))?;
            let mut cluster = Self::join(home.clone(), system::random_hex(3)?).await?;
            cluster.facts.is_throwaway = name.is_none();
            let timers = home.record.timers;
            let components = Components { release, timers };
            cluster.start_kubernetes(&components, stop).await?;
            Ok(cluster)
        };
        match started.await {
            Err(error) => Err(home.give_up(error).await),
            started => started,
        }
    }

    pub async fn join(home: ClusterFolder, run_id: String) -> Result<Self> {
        home.must_be_running()?;
        let (credentials, record) = (Credentials::read(&home)?, &home.record);
        let facts = Facts {
            client: client_from(&home.kubeconfig()).await?,
            nodes: (1..=record.nodes).map(node::name).collect(),
            probed: (1..=record.nodes).map(node::name).collect(),
            run_id,
            api: credentials.address(),
            volumes_dir: record.volumes_dir(),
            is_throwaway: false,
            capabilities: ClusterCapabilities::all(Some(record.nodes)),
        };
        Ok(Self {
            home,
            facts,
            credentials,
            installed: None,
            tunnels: Default::default(),
        })
    }

    async fn start_kubernetes(
        &mut self,
        components: &Components,
        stop: &CancellationToken,
    ) -> Result {
        let (deaths, mut first_death) = mpsc::unbounded_channel();
        let probes = try_join_all((1..).zip(&self.facts.nodes).map(|(number, node)| {
            let deaths = deaths.clone();
            Probe::open(
                node,
                self.connector(number),
                move |probe_event: ProbeEvent| {
                    drop(probe_event.into_error().map(|it| deaths.send(it)))
                },
            )
        }))
        .await?;
        let mut staging = Box::pin(self.probed().fuse());
        let installed = tokio::select! {
            installed = self.start_components(components, &probes, &mut staging) => installed,
            Some(death) = first_death.recv() => Err(death),
            () = stop.cancelled() => Err(Error::Interrupted),
        };
        // Its thread cannot be stopped, and would write to the cluster's directory while that is being removed.
        if !staging.is_terminated() {
            let _ = (&mut staging).await;
        }
        drop(staging);
        self.installed = Some(installed?);
        try_join_all(probes.iter().map(|probe| probe.run([Request::Bye])))
            .await
            .map(drop)
    }

    async fn start_components(
        &self,
        components: &Components,
        probes: &[Probe],
        staging: impl Future<Output = Result<Installed>>,
    ) -> Result<Installed> {
        let (client, first) = (&self.facts.client, &probes[0]);
        let control_plane = async {
            first
                .run([components.etcd(), components.api_server()])
                .await?;
            ready(first, "kube-apiserver", || super::api_is_ready(client)).await?;
            first.run([components.scheduler()]).await
        };
        let runtimes = async {
            let image = staging.await?;
            let start = |(number, probe): (_, &Probe)| {
                let (probe, requests) =
                    (probe.clone(), components.containerd(number, &image.image));
                async move { probe.run(requests).await }
            };
            try_join_all((1..).zip(probes).map(start)).await?;
            self.import(probes).await.map(|()| image)
        };
        let ((), installed) = tokio::try_join!(control_plane, runtimes)?;
        let nodes = crate::objects::NODES.all(client);
        let node_of =
            async |probe: &Probe| nodes.get(&probe.node).await.map(Option::unwrap_or_default);
        let start_kubelet = async |number, probe: &Probe| {
            probe.run(components.kubelet(number)?).await?;
            ready(probe, "kubelet", || async {
                super::kubelet_is_ready(&node_of(probe).await?)
            })
            .await
        };
        let mut kubelets = Vec::new();
        for (number, probe) in (1..).zip(probes) {
            kubelets.push(start_kubelet(number, probe));
        }
        try_join_all(kubelets).await?;
        // If its first look found a node not Ready, it would taint that until its next, 5 s later.
        first.run([components.controller_manager()]).await?;
        for probe in probes {
            ready(first, "kube-controller-manager", || async {
                super::node_is_ready(&node_of(probe).await?)
            })
            .await?;
        }
        Ok(installed)
    }

    /// Puts this executable and its image into the cluster's directory.
    async fn probed(&self) -> Result<Installed> {
        let home = self.home.clone();
        blocking(move || {
            let image = Image::of_this_executable(&home.path)?;
            home.write_with(&home.marked(IMAGE_ARCHIVE), |it| image.save(it))?;
            let folder = format!("builds/{}", image.tag());
            let program = format!("{folder}/plugfest");
            if !home.has(&program) {
                home.make_folder("builds").and(home.make_folder(&folder))?;
                let own = File::open(OWN_EXECUTABLE).doing("read this executable")?;
                home.write_program(&program, own)?;
            }
            let program = vec![in_home(program)];
            Ok(Installed {
                program,
                on_node: Vec::new(),
                image: image.name,
                pull_policy: "Never",
                pull_secret: None,
            })
        })
        .await
    }

    async fn import(&self, probes: &[Probe]) -> Result {
        let ctr = |args: &[&str]| {
            let args = ["--namespace=k8s.io"]
                .iter()
                .chain(args)
                .map(ToString::to_string);
            [Request::Run(
                [format!("{PROGRAMS}/ctr")]
                    .into_iter()
                    .chain(args)
                    .collect(),
            )]
        };
        let archive = self.home.marked(IMAGE_ARCHIVE);
        let import = async |probe: &Probe| {
            // containerd may still be starting, and ctr gives up at a socket that does not listen yet.
            until(START_TIME, || probe.run(ctr(&["version"]))).await?;
            probe
                .run(ctr(&["images", "import", &in_home(&archive)]))
                .await
        };
        try_join_all(probes.iter().map(import)).await?;
        std::fs::remove_file(self.home.path.join(archive)).doing("remove the image's archive")
    }
}

const IMAGE_ARCHIVE: &str = "image.tar";

fn in_home(file: impl AsRef<Path>) -> String {
    Path::new(HOME).join(file).display().to_string()
}

async fn ready<F: Future<Output = Result>>(
    probe: &Probe,
    program: &str,
    ask: impl Fn() -> F,
) -> Result {
    let Err(error) = until(START_TIME, ask).await else {
        return Ok(());
    };
    let log: String = probe.ask(Request::Log(program.to_owned())).await?;
    let what = format!(
        "on {} was not ready after {START_TIME:?} ({})",
        probe.node,
        error.explain()
    );
    Err(Error::Program {
        program: program.to_owned(),
        what,
        log: last_lines(&log),
    })
}

#[async_trait]
impl Cluster for Local {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn connector(&self, node: NodeNumber) -> Connect {
        let home: Arc<PathBuf> = Arc::new(self.home.path.clone());
        Arc::new(move || {
            let home = home.clone();
            Box::pin(async move {
                match system::connect_in(&home, &node::socket(node)).await {
                    Ok(stream) => Ok(Box::new(stream) as Pipe),
                    Err(error) => Err(Error::unmet(
                        format!("the node has stopped ({error})"),
                        "see whether the machine ran out of memory",
                    )),
                }
            })
        })
    }

    fn process_control(&self, process: Process) -> Option<ProcessControl> {
        let name = super::program_of(process.component)?.to_owned();
        let token = self.credentials.tokens.of(process);
        let credentials =
            token.map(|token| (in_home(credentials::kubeconfig_of(process)).into(), token));
        Some(ProcessControl {
            credentials,
            ..ProcessControl::of_process(process.node, name)
        })
    }

    async fn install(&self, probes: &[Probe]) -> Result<Installed> {
        if let Some(installed) = &self.installed {
            return Ok(installed.clone());
        }
        let installed = self.probed().await?;
        self.import(probes).await.map(|()| installed)
    }

    async fn load_image(&self, archive: &Path, probes: &[Probe]) -> Result {
        let mut archive = File::open(archive).doing(format!("read {}", archive.display()))?;
        let home = self.home.clone();
        let copy = move |copy: &mut File| std::io::copy(&mut archive, copy).map(drop);
        blocking(move || home.write_with(&home.marked(IMAGE_ARCHIVE), copy)).await?;
        self.import(probes).await
    }

    fn backend_network(&self) -> Result<BackendNetwork> {
        BackendNetwork::new(&self.home, Ipv4Addr::LOCALHOST.into())
    }

    async fn lead_to(&self, published: SocketAddr, probes: &[Probe]) -> Result<SocketAddr> {
        let (port, socket) = (
            published.port(),
            format!("tunnel-{}.sock", published.port()),
        );
        self.home.claim(&socket)?;
        system::lock(&self.tunnels).spawn(tunnel::outer_end(&self.home.path, &socket, published)?);
        let socket = in_home(socket).into();
        probes[0].run([Request::Tunnel { port, socket }]).await?;
        Ok((network::address(1), port).into())
    }

    async fn close(&self) -> Result {
        match self.facts.is_throwaway {
            true => self.home.remove().await,
            false => self.home.finish_run(&self.facts.run_id),
        }
    }

    fn keep(&self) -> Result<String> {
        self.home.keep(&self.facts.run_id)
    }
}

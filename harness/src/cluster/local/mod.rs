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
mod layout;
mod network;
pub mod node;
mod nodes;
mod preflight;

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::{FusedFuture, try_join_all};
use plugfest_agent::tunnel;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::components::Components;
use self::control::START_TIME;
pub use self::control::{down, is_running};
use self::credentials::Credentials;
use self::layout::{PROGRAMS, in_folder, node_name, probe_socket};
use self::nodes::Power;
pub use self::preflight::{ADD_SUDO, doctor, inotify_limit, must_suit, preflight};
use super::api::{api_is_ready, kubelet_is_ready, node_is_ready};
use super::backend_network::BackendNetwork;
use super::components::program_of;
use super::folder::KUBECONFIG;
use super::image::Image;
use super::interface::{Cluster, Facts, Installed, OwnNodes, ProcessControl, ServicePrograms};
use super::turn::LockedFolder;
use crate::cache::{Cache, Programs};
use crate::error::{Doing, Error, Result};
use crate::excerpt::last_lines;
use crate::gate::Address;
use crate::probe::{Connect, Pipe, Probe, ProbeEvent, Request};
use crate::scenario::{NodeNumber, Process};
use crate::system::{self, OWN_EXECUTABLE, blocking, until};

const IMAGE_ARCHIVE: &str = "image.tar";

pub struct Local {
    folder: LockedFolder,
    facts: Facts,
    credentials: Credentials,
    /// The build that the nodes were given when they started.
    installed: Option<Installed>,
    tunnels: std::sync::Mutex<tokio::task::JoinSet<()>>,
}

impl Local {
    pub async fn up(
        folder: LockedFolder,
        programs: &Programs,
        release: semver::Version,
        sudo: bool,
        stop: &CancellationToken,
    ) -> Result<Self> {
        let Credentials { authority, tokens } = Credentials::create(&folder, folder.record.nodes)?;
        let port = control::start(&folder, programs, sudo, stop).await?;
        let url = format!("https://127.0.0.1:{port}");
        let kubeconfig = Address { url, authority }.kubeconfig(&tokens.admin);
        folder.write(KUBECONFIG, &kubeconfig)?;
        let timers = folder.record.timers;
        let mut cluster = Self::join(folder, system::random_hex(3)?).await?;
        let components = Components { release, timers };
        cluster.start_kubernetes(&components, stop).await?;
        Ok(cluster)
    }

    pub async fn join(folder: LockedFolder, run_id: String) -> Result<Self> {
        folder.must_be_running(is_running(&folder))?;
        let (credentials, record) = (Credentials::read(&folder)?, &folder.record);
        let nodes = (1..=record.nodes).map(node_name).collect();
        let (api, volumes_dir) = (credentials.address(), record.volumes_dir());
        let facts = folder.facts(run_id, nodes, api, volumes_dir).await?;
        Ok(Self {
            folder,
            facts,
            credentials,
            installed: None,
            tunnels: Default::default(),
        })
    }

    /// Those that a killed run has left.
    pub async fn boot_powerless_nodes(&self) -> Result {
        for node in self.folder.powerless_nodes()? {
            self.boot(node).await?;
            let probe = Probe::open(&node_name(node), self.connector(node), drop).await?;
            self.start_kubelet(node, &probe).await?;
            probe.run([Request::Bye]).await?;
            self.folder.note_power(node, true)?;
        }
        Ok(())
    }

    async fn start_kubernetes(
        &mut self,
        components: &Components,
        stop: &CancellationToken,
    ) -> Result {
        let (deaths, mut first_death) = mpsc::unbounded_channel();
        let probes = try_join_all((1..).zip(&self.facts.nodes).map(|(number, node)| {
            let deaths = deaths.clone();
            let hear = move |event: ProbeEvent| drop(event.into_error().map(|it| deaths.send(it)));
            Probe::open(node, self.connector(number), hear)
        }))
        .await?;
        let mut copying = Box::pin(self.copy_executable().fuse());
        let installed = tokio::select! {
            installed = self.start_components(components, &probes, &mut copying) => installed,
            Some(death) = first_death.recv() => Err(death),
            () = stop.cancelled() => Err(Error::Interrupted),
        };
        // Its thread cannot be stopped, and would write to the cluster's directory while that is being removed.
        if !copying.is_terminated() {
            let _ = (&mut copying).await;
        }
        drop(copying);
        self.installed = Some(installed?);
        try_join_all(probes.iter().map(|probe| probe.run([Request::Bye])))
            .await
            .map(drop)
    }

    async fn start_components<'a>(
        &self,
        components: &Components,
        probes: &'a [Probe],
        copying: impl Future<Output = Result<Installed>>,
    ) -> Result<Installed> {
        let (client, first) = (&self.facts.client, &probes[0]);
        let control_plane = async {
            first
                .run([components.etcd(), components.api_server()])
                .await?;
            ready(first, "kube-apiserver", || api_is_ready(client)).await?;
            first.run([components.scheduler()]).await
        };
        let runtimes = async {
            let image = copying.await?;
            let start = |(number, probe): (_, &'a Probe)| {
                probe.run(components.set_up_containerd(number, &image.image))
            };
            try_join_all((1..).zip(probes).map(start)).await?;
            self.import(probes).await.map(|()| image)
        };
        let ((), installed) = tokio::try_join!(control_plane, runtimes)?;
        let nodes = crate::objects::NODES.all(client);
        let start_kubelet = async |number, probe: &Probe| {
            probe.run(components.kubelet(number)).await?;
            let is_ready = || async { kubelet_is_ready(&nodes.need(&probe.node).await?) };
            ready(probe, "kubelet", is_ready).await
        };
        let mut kubelets = Vec::new();
        for (number, probe) in (1..).zip(probes) {
            kubelets.push(start_kubelet(number, probe));
        }
        try_join_all(kubelets).await?;
        // If its first look found a node not Ready, it would taint that until its next, 5 s later.
        first.run([components.controller_manager()]).await?;
        for probe in probes {
            let is_ready = || async { node_is_ready(&nodes.need(&probe.node).await?) };
            ready(first, "kube-controller-manager", is_ready).await?;
        }
        Ok(installed)
    }

    /// Puts this executable and its image into the cluster's directory.
    async fn copy_executable(&self) -> Result<Installed> {
        let folder = self.folder.clone();
        blocking(move || {
            let image = Image::of_this_executable(&folder.path)?;
            folder.write_with(&folder.marked(IMAGE_ARCHIVE), |it| image.save(it))?;
            let build = format!("builds/{}", image.tag());
            let program = format!("{build}/plugfest");
            if !folder.has(&program) {
                folder.make_folder("builds")?;
                folder.make_folder(&build)?;
                let own = File::open(OWN_EXECUTABLE).doing("read this executable")?;
                folder.write_program(&program, own)?;
            }
            Ok(Installed::loaded(vec![in_folder(program)], image.name))
        })
        .await
    }

    async fn import(&self, probes: &[Probe]) -> Result {
        let archive = self.folder.marked(IMAGE_ARCHIVE);
        let import = async |probe: &Probe| {
            await_containerd(probe).await?;
            probe
                .run(ctr(&["images", "import", &in_folder(&archive)]))
                .await
        };
        try_join_all(probes.iter().map(import)).await?;
        std::fs::remove_file(self.folder.path.join(archive)).doing("remove the image's archive")
    }
}

fn ctr(args: &[&str]) -> [Request; 1] {
    let program = format!("{PROGRAMS}/ctr");
    let words = [&[&program, "--namespace=k8s.io"], args].concat();
    [Request::Run(words.into_iter().map(str::to_owned).collect())]
}

/// ctr and kubelet give up at a socket that does not listen yet.
async fn await_containerd(probe: &Probe) -> Result {
    until(START_TIME, || probe.run(ctr(&["version"]))).await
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
    let program = format!("{program} on {}", probe.node);
    Err(error.not_ready(program, START_TIME, last_lines(&log)))
}

#[async_trait]
impl Cluster for Local {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn connector(&self, node: NodeNumber) -> Connect {
        let folder = self.folder.path.clone();
        let stopped = |error| {
            let remedy = "see whether the machine ran out of memory";
            Error::unmet(format!("the node has stopped ({error})"), remedy)
        };
        Arc::new(move || {
            let folder = folder.clone();
            Box::pin(async move {
                let stream = system::connect_in(&folder, &probe_socket(node)).await;
                Ok(Box::new(stream.map_err(stopped)?) as Pipe)
            })
        })
    }

    fn process_control(&self, process: Process) -> Option<ProcessControl> {
        let name = program_of(process.component)?.to_owned();
        let token = self.credentials.tokens.of(process);
        let credentials =
            token.map(|token| (in_folder(credentials::kubeconfig_of(process)).into(), token));
        Some(ProcessControl {
            credentials,
            ..ProcessControl::of_process(process.node, name)
        })
    }

    async fn install(&self, probes: &[Probe]) -> Result<Installed> {
        if let Some(installed) = &self.installed {
            return Ok(installed.clone());
        }
        let installed = self.copy_executable().await?;
        self.import(probes).await.map(|()| installed)
    }

    async fn load_image(&self, archive: &Path, probes: &[Probe]) -> Result {
        let mut archive = File::open(archive).doing(format!("read {}", archive.display()))?;
        let folder = self.folder.clone();
        let copy = move |copy: &mut File| std::io::copy(&mut archive, copy).map(drop);
        blocking(move || folder.write_with(&folder.marked(IMAGE_ARCHIVE), copy)).await?;
        self.import(probes).await
    }

    fn backend_network(&self) -> Result<BackendNetwork> {
        BackendNetwork::new(&self.folder, Ipv4Addr::LOCALHOST.into())
    }

    async fn address_for_nodes(
        &self,
        published: SocketAddr,
        probes: &[Probe],
    ) -> Result<SocketAddr> {
        let port = published.port();
        let socket = format!("tunnel-{port}.sock");
        self.folder.claim(&socket)?;
        let outer_end = tunnel::outer_end(&self.folder.path, &socket, published)?;
        system::lock(&self.tunnels).spawn(outer_end);
        let socket = in_folder(socket).into();
        probes[0].run([Request::Tunnel { port, socket }]).await?;
        Ok((network::address(1), port).into())
    }

    async fn service_programs(&self) -> Result<Option<ServicePrograms>> {
        let kubelet = layout::programs_of(&self.folder)?
            .remove("kubelet")
            .unwrap_or_default();
        let kube_proxy = kubelet.with_file_name("kube-proxy");
        if !system::is_executable(&kube_proxy) {
            let problem = format!("the driver's Services need {}", kube_proxy.display());
            return Err(Error::unmet(
                problem,
                "put kube-proxy into --kubernetes-dir",
            ));
        }
        Ok(Some(ServicePrograms {
            kube_proxy,
            coredns: Cache::open()?.coredns().await?,
            dns_address: network::address(1),
        }))
    }

    fn own_nodes(&self) -> Option<&dyn OwnNodes> {
        Some(self)
    }

    async fn close(&self) -> Result {
        (self.folder.close(&self.facts.run_id, down(&self.folder))).await
    }

    fn keep(&self) -> Result<String> {
        self.folder.keep(&self.facts.run_id)
    }
}

#[async_trait]
impl OwnNodes for Local {
    fn folder(&self) -> &LockedFolder {
        &self.folder
    }

    async fn kill(&self, node: NodeNumber) -> Result {
        control::switch(&self.folder, Power::Off(node)).await
    }

    async fn boot(&self, node: NodeNumber) -> Result {
        control::switch(&self.folder, Power::On(node)).await
    }

    async fn start_kubelet(&self, node: NodeNumber, probe: &Probe) -> Result {
        let record = &self.folder.record;
        let release = record
            .kubernetes
            .parse()
            .doing("read the cluster's release")?;
        let components = Components {
            release,
            timers: record.timers,
        };
        probe.run([components.containerd()]).await?;
        await_containerd(probe).await?;
        probe.run(components.kubelet(node)).await
    }

    fn pod_network(&self, node: NodeNumber) -> Option<String> {
        Some(network::pods_of(node))
    }

    fn api_port(&self) -> u16 {
        network::API_PORT
    }

    fn api_identity(&self) -> [PathBuf; 2] {
        ["server.crt", "server.key"].map(|it| in_folder(it).into())
    }
}

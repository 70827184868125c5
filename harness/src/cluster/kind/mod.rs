//! Clusters from the real `kind`, with a kubeconfig of their own.

mod config;
pub mod keeper;
pub mod node_image;
mod power;
mod removal;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use plugfest_agent::on_node::SHARED_DIR;
use tokio_util::sync::CancellationToken;

use self::config::{CONFIG, TOOLS, label_of};
use super::api::node_is_ready;
use super::backend_network::BackendNetwork;
use super::docker::Docker;
use super::folder::{ClusterFolder, KUBECONFIG};
use super::image::Image;
use super::interface::{
    Cluster, Facts, Installed, OwnNodes, PROBE_ARGS, PROBE_SOCKET, ProcessControl,
};
use super::kubeadm;
use super::record::Record;
use super::tokens::{TOKEN_FILE, Tokens};
use super::turn::LockedFolder;
use crate::cache::{Cache, Kubernetes};
use crate::error::{Doing, Error, Result};
use crate::gate::Address;
use crate::objects::NODES;
use crate::probe::{Connect, Probe, pipe_of};
use crate::scenario::{NodeNumber, Process};
use crate::system::{self, blocking, by_descriptor, random_hex, unless_stopped, until};

const START_TIME: Duration = Duration::from_secs(300);
const API_PORT: u16 = 6443;

pub struct Kind {
    folder: LockedFolder,
    docker: Docker,
    facts: Facts,
    tokens: Tokens,
    installed: Installed,
}

/// What a new cluster is made with.
pub struct Tools {
    docker: Docker,
    kind: PathBuf,
    image: String,
    pub release: semver::Version,
}

/// kind before 0.32 writes a kubeadm configuration that 1.37 no longer reads.
fn must_know(kind: &Path, release: &semver::Version) -> Result {
    if release.minor < 37 {
        return Ok(());
    }
    let said = system::run("kind", &duct::cmd!(kind, "version", "--quiet"))?;
    let version = semver::Version::parse(said.trim()).doing("read kind's version")?;
    match (version.major, version.minor) < (0, 32) {
        true => Err(Error::unmet(
            format!("kind {version} cannot start Kubernetes {release}"),
            "put kind 0.32 or later on PATH, or use --cluster local",
        )),
        false => Ok(()),
    }
}

/// `image` is the one that the user named.
pub async fn prepare(
    cache: &Cache,
    image: Option<String>,
    kubernetes: Kubernetes,
    stop: &CancellationToken,
) -> Result<Tools> {
    let its_stop = stop.clone();
    let chosen = blocking(move || {
        let docker = Docker::find()?;
        let image = node_image::choose(&docker, image.as_deref(), &kubernetes, &its_stop)?;
        release_of(&docker, &image).map(|release| (docker, image, release))
    });
    let (docker, image, release) = chosen.await?;
    let kind = unless_stopped(stop, cache.kind()).await?;
    must_know(&kind, &release)?;
    Ok(Tools {
        docker,
        kind,
        image,
        release,
    })
}

impl Kind {
    pub async fn up(folder: LockedFolder, tools: Tools, stop: &CancellationToken) -> Result<Self> {
        let docker = tools.docker.clone();
        let starting = async {
            keeper::start(&folder)?;
            let (at, its_stop) = (folder.clone(), stop.clone());
            blocking(move || create(tools, &at, &its_stop)).await?;
            Self::join(folder.clone(), random_hex(3)?, stop).await
        };
        let started = tokio::select! {
            started = starting => started,
            never = removal::cut_short(&docker, &folder.record, stop) => match never {},
        };
        match stop.is_cancelled() {
            true => Err(Error::Interrupted),
            false => started,
        }
    }

    pub async fn join(
        folder: LockedFolder,
        run_id: String,
        stop: &CancellationToken,
    ) -> Result<Self> {
        folder.must_be_running(is_running(&folder.record))?;
        let docker = Docker::find()?.with_shim_of(&folder);
        let nodes = config::node_names(&folder.record);
        let (at, engine, names) = (folder.clone(), docker.clone(), nodes.clone());
        let installed = blocking(move || {
            for node in at.powerless_nodes()? {
                power::boot(&engine, &names[node - 1])?;
                at.note_power(node, true)?;
            }
            install(&engine, &at, &names)
        });
        let installed = installed.await?;
        let api = Address {
            url: format!("https://{}:{API_PORT}", nodes[0]),
            authority: docker.run(&["exec", &nodes[0], "cat", "/etc/kubernetes/pki/ca.crt"])?,
        };
        let volumes_dir = Path::new(SHARED_DIR).join(folder.record.mark());
        let facts = folder.facts(run_id, nodes, api, volumes_dir).await?;
        let objects = NODES.all(&facts.client);
        for name in &facts.nodes {
            let is_ready = || async { node_is_ready(&objects.need(name).await?) };
            unless_stopped(stop, until(START_TIME, is_ready)).await?;
        }
        let tokens = Tokens::read(&folder)?;
        Ok(Self {
            folder,
            docker,
            facts,
            tokens,
            installed,
        })
    }
}

pub async fn down(folder: LockedFolder) -> Result {
    blocking(move || removal::remove(&folder)).await
}

fn release_of(docker: &Docker, image: &str) -> Result<semver::Version> {
    let release = docker.run_container(&["--entrypoint=cat", image, "/kind/version"]);
    let release = (release.ok()).and_then(|it| it.trim_start_matches('v').parse().ok());
    let problem = format!("{image} is no node image for kind");
    release.ok_or(Error::unmet(problem, "name one with --kind-image"))
}

fn create(tools: Tools, folder: &ClusterFolder, stop: &CancellationToken) -> Result {
    let (kind, image, record) = (tools.kind, &*tools.image, &folder.record);
    let docker = tools.docker.fit_privileges(folder, image)?;
    let name = record.mark();
    folder.write_json(TOOLS, &(image, Vec::<String>::new()))?;
    Tokens::create(folder, &config::node_names(record), "system:authenticated")?;
    docker.run(&["volume", "create", &name])?;
    let shared = docker.run(&["volume", "inspect", "--format={{.Mountpoint}}", &name])?;
    // Docker cannot mount them from a path that has a colon, as the cache's may.
    let copy_tokens = docker.container(&[
        "--interactive",
        &format!("--label={}", label_of(record)),
        &format!("--volume={name}:{SHARED_DIR}"),
        "--entrypoint=sh",
        image,
        "-c",
        &format!("umask 077 && cat > {SHARED_DIR}/{TOKEN_FILE}"),
    ]);
    let tokens = folder.path.join(TOKEN_FILE);
    system::run("docker run", &copy_tokens.stdin_path(tokens))?;
    let config = folder.write_json(&folder.marked(CONFIG), &config::config(record, &shared)?)?;
    let config = File::open(config).and_then(|it| it.lock().map(|()| it));
    let config = config.doing("lock kind's configuration")?;
    // kind keeps the mode of a kubeconfig that is there, and locks it with a second file.
    let kubeconfig = folder.write(KUBECONFIG, "")?;
    folder.claim(&format!("{KUBECONFIG}.lock"))?;
    if stop.is_cancelled() {
        return Err(Error::Interrupted);
    }
    let args = ["create", "cluster", "--name", &name, "--image", image].map(Path::new);
    let flags = ["--config=-", "--kubeconfig"].map(Path::new);
    let command = duct::cmd(kind, [&args[..], &flags, &[&kubeconfig]].concat());
    system::run("kind", &docker.around_kind(command.stdin_file(config)))?;
    // kubeadm insists on rotation, with which kubelet drops the token that an API gate needs.
    for node in config::node_names(record) {
        let (script, file) = ("/^rotateCertificates:/d", "/var/lib/kubelet/config.yaml");
        docker.run(&["exec", &node, "sed", "-i", script, file])?;
    }
    Ok(())
}

/// Puts this executable on the nodes, unless they have it, and starts their probes and their
/// records of loop devices.
fn install(docker: &Docker, folder: &ClusterFolder, nodes: &[String]) -> Result<Installed> {
    let image = Image::of_this_executable(&folder.path)?;
    let root = format!("{SHARED_DIR}/builds/{}", image.tag());
    let installed = Installed::loaded(image.command_under(&root), image.name.clone());
    let (node_image, earlier): (String, Vec<String>) = folder.read_json(TOOLS)?;
    if earlier != installed.program {
        let unpack = ["sh", "-c", r#"mkdir -p "$0" && tar -x -C "$0""#, &root];
        docker.feed(&nodes[0], &unpack, image.layer()?)?;
        let mut archive = tempfile::tempfile_in(&folder.path).doing("make a file")?;
        image.save(&mut archive).doing("write our image")?;
        import(docker, nodes, &by_descriptor(&archive))?;
        folder.write_json(TOOLS, &(node_image, &installed.program))?;
    }
    for (number, node) in (1..).zip(nodes) {
        start_probe(docker, &installed, number, node)?;
    }
    Ok(installed)
}

/// Where one runs already, the new one ends at once.
fn start_probe(docker: &Docker, installed: &Installed, number: NodeNumber, node: &str) -> Result {
    let probe = Vec::from_iter(
        PROBE_ARGS
            .into_iter()
            .chain((number > 1).then_some("--own-node")),
    );
    for args in [&probe[..], &["watch-devices", node]] {
        let exec = ["exec", "--detach", node].map(str::to_owned);
        let exec = exec.into_iter().chain(installed.internal(args));
        system::run("docker exec", &docker.command(exec))?;
    }
    Ok(())
}

fn import(docker: &Docker, nodes: &[String], archive: &Path) -> Result {
    for node in nodes {
        // kind's own image takes another snapshotter where Docker's files are on ZFS.
        let import = r#"chosen=$(sed -n 's/^ *snapshotter = "\(..*\)"/\1/p' /etc/containerd/config.toml | head -n 1)
            exec ctr --namespace=k8s.io images import ${chosen:+"--snapshotter=$chosen"} -"#;
        let import = ["sh", "-c", import];
        let archive = File::open(archive).doing("read an image's archive")?;
        docker.feed(node, &import, archive)?;
    }
    Ok(())
}

pub fn is_running(record: &Record) -> bool {
    let format = "--format={{.State.Running}}";
    let node = &config::node_names(record)[0];
    let state = Docker::find().and_then(|it| it.run(&["container", "inspect", format, node]));
    state.is_ok_and(|running| running == "true")
}

#[async_trait]
impl Cluster for Kind {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn connector(&self, node: NodeNumber) -> Connect {
        let (docker, name) = (self.docker.clone(), self.facts.nodes[node - 1].clone());
        let relay = self.installed.internal(&["relay", PROBE_SOCKET]);
        Arc::new(move || {
            let mut command = docker.async_command();
            command.args(["exec", "--interactive", &name]).args(&relay);
            command.stdin(Stdio::piped()).stdout(Stdio::piped());
            Box::pin(async move {
                let relay = (command.stderr(Stdio::null()).spawn()).doing("run docker exec")?;
                pipe_of(relay.stdout, relay.stdin)
            })
        })
    }

    fn process_control(&self, process: Process) -> Option<ProcessControl> {
        let kubeconfig = kubeadm::kubeconfig_of(process.component);
        Some(ProcessControl {
            credentials: self.tokens.of(process).map(|token| (kubeconfig, token)),
            ..kubeadm::process_control(process.node, process.component, &[])?
        })
    }

    async fn install(&self, _: &[Probe]) -> Result<Installed> {
        Ok(self.installed.clone())
    }

    async fn load_image(&self, archive: &Path, _: &[Probe]) -> Result {
        let (nodes, archive) = (self.facts.nodes.clone(), archive.to_owned());
        blocking(move || import(&Docker::find()?, &nodes, &archive)).await
    }

    /// This machine's address on the nodes' network.
    fn backend_network(&self) -> Result<BackendNetwork> {
        let format = "--format={{.NetworkSettings.Networks.kind.Gateway}}";
        let inspect = ["container", "inspect", format, &self.facts.nodes[0]];
        let gateway = Docker::find()?.run(&inspect)?.parse();
        let gateway = gateway.doing("find the gateway of kind's network")?;
        BackendNetwork::new(&self.folder, gateway)
    }

    fn own_nodes(&self) -> Option<&dyn OwnNodes> {
        Some(self)
    }

    async fn close(&self) -> Result {
        let down = down(self.folder.clone());
        self.folder.close(&self.facts.run_id, down).await
    }

    fn keep(&self) -> Result<String> {
        self.folder.keep(&self.facts.run_id)
    }
}

#[async_trait]
impl OwnNodes for Kind {
    fn folder(&self) -> &LockedFolder {
        &self.folder
    }

    async fn kill(&self, node: NodeNumber) -> Result {
        let (docker, name) = (self.docker.clone(), self.facts.nodes[node - 1].clone());
        blocking(move || power::kill(&docker, &name)).await
    }

    async fn boot(&self, node: NodeNumber) -> Result {
        let (docker, name) = (self.docker.clone(), self.facts.nodes[node - 1].clone());
        let installed = self.installed.clone();
        blocking(move || {
            power::boot(&docker, &name).and_then(|()| start_probe(&docker, &installed, node, &name))
        })
        .await
    }

    async fn start_kubelet(&self, _: NodeNumber, _: &Probe) -> Result {
        Ok(())
    }

    fn pod_network(&self, _: NodeNumber) -> Option<String> {
        None
    }

    fn api_port(&self) -> u16 {
        API_PORT
    }

    fn api_identity(&self) -> [PathBuf; 2] {
        ["crt", "key"].map(|it| format!("/etc/kubernetes/pki/apiserver.{it}").into())
    }
}

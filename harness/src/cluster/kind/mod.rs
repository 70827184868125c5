//! Clusters from the real `kind`, with a kubeconfig of their own.

mod config;
mod docker;
pub mod keeper;
pub mod node_image;

use std::convert::Infallible;
use std::fs::File;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

pub use self::docker::Docker;
use super::home::{ClusterFolder, KUBECONFIG};
use super::record::{Provider, Record};
use super::tokens::{TOKEN_FILE, Tokens};
use super::{
    BackendNetwork, Cluster, ClusterCapabilities, Facts, Image, Installed, Options, PROBE_ARGS,
    PROBE_SOCKET, ProcessControl, SHARED_DIR, client_from, kubeadm,
};
use crate::cache::Cache;
use crate::error::{Doing, Error, Result};
use crate::gate::Address;
use crate::objects::NODES;
use crate::probe::{Connect, Pipe, Probe};
use crate::scenario::{NodeNumber, Process};
use crate::system::{self, blocking, by_descriptor, random_hex, until};

const START_TIME: Duration = Duration::from_secs(300);
const REMOVAL_TIME: Duration = Duration::from_secs(30);
/// In the cluster's directory: the node image, and how to run our program from the shared volume.
const TOOLS: &str = "tools.json";
/// kind reads it as its standard input, and so holds a lock on it for as long as it runs.
const CONFIG: &str = "kind.json";
const BETWEEN_LOOKS: Duration = Duration::from_millis(200);

pub struct Kind {
    home: ClusterFolder,
    docker: Docker,
    facts: Facts,
    tokens: Tokens,
    installed: Installed,
}

impl Kind {
    pub async fn up(
        options: &Options,
        name: Option<&str>,
        nodes: usize,
        stop: &CancellationToken,
    ) -> Result<Self> {
        let (cache, kubernetes) = (Cache::open()?, options.kubernetes()?);
        let (named, its_stop) = (options.kind_image.clone(), stop.clone());
        let chosen = blocking(move || {
            let docker = Docker::find()?;
            let image = node_image::choose(&docker, named.as_deref(), &kubernetes, &its_stop)?;
            release_of(&docker, &image).map(|release| (docker, image, release))
        });
        let (docker, image, release) = chosen.await?;
        let record = Record::new(Provider::Kind, nodes, &release, options.timers())?;
        let kind = (stop.run_until_cancelled(cache.kind()).await).ok_or(Error::Interrupted)??;
        ClusterFolder::sweep(&cache, Provider::Kind).await;
        let home = ClusterFolder::create(&cache, name, record).await?;
        let starting = async {
            keeper::start(&home)?;
            let (docker, at, its_stop) = (docker.clone(), home.clone(), stop.clone());
            blocking(move || create(docker, &kind, &at, &image, &its_stop)).await?;
            Self::join(home.clone(), random_hex(3)?, stop).await
        };
        let started = tokio::select! {
            started = starting => started,
            never = cut_short(&docker, &home.record, stop) => match never {},
        };
        match started {
            _ if stop.is_cancelled() => Err(home.give_up(Error::Interrupted).await),
            Err(error) => Err(home.give_up(error).await),
            Ok(mut cluster) => {
                cluster.facts.is_throwaway = name.is_none();
                Ok(cluster)
            }
        }
    }

    pub async fn join(
        home: ClusterFolder,
        run_id: String,
        stop: &CancellationToken,
    ) -> Result<Self> {
        home.must_be_running()?;
        let record = &home.record;
        let (docker, nodes) = (
            Docker::find()?.with_shim_of(&home),
            config::node_names(record),
        );
        let (at, engine, names) = (home.clone(), docker.clone(), nodes.clone());
        let installed = blocking(move || install(&engine, &at, &names)).await?;
        let authority = docker.run(&["exec", &nodes[0], "cat", "/etc/kubernetes/pki/ca.crt"])?;
        let client = client_from(&home.kubeconfig()).await?;
        let objects = NODES.all(&client);
        for name in &nodes {
            let is_ready =
                || async { super::node_is_ready(&objects.get(name).await?.unwrap_or_default()) };
            (stop.run_until_cancelled(until(START_TIME, is_ready)).await)
                .ok_or(Error::Interrupted)?
                .doing(format!("see {name} become ready"))?;
        }
        let facts = Facts {
            client,
            run_id,
            api: Address {
                url: format!("https://{}:6443", nodes[0]),
                authority,
            },
            probed: nodes.clone(),
            nodes,
            volumes_dir: Path::new(SHARED_DIR).join(record.mark()),
            is_throwaway: false,
            capabilities: ClusterCapabilities::all(Some(record.nodes)),
        };
        Ok(Self {
            tokens: Tokens::read(&home)?,
            home,
            docker,
            facts,
            installed,
        })
    }
}

fn release_of(docker: &Docker, image: &str) -> Result<semver::Version> {
    let release = docker.run_container(&["--entrypoint=cat", image, "/kind/version"]);
    let release = release.ok();
    (release.and_then(|it| it.trim_start_matches('v').parse().ok())).ok_or_else(|| {
        Error::unmet(
            format!("{image} is no node image for kind"),
            "name one with --kind-image",
        )
    })
}

/// After a stop, it takes the nodes away as they appear, so that the start fails soon. To kill kind
/// instead would leave the engine making a container that nobody then knows of.
async fn cut_short(docker: &Docker, record: &Record, stop: &CancellationToken) -> Infallible {
    stop.cancelled().await;
    loop {
        let (docker, label) = (docker.clone(), label_of(record));
        let _ = blocking(move || docker.remove_containers(&label)).await;
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
}

/// kind knows a cluster's nodes by this.
fn label_of(record: &Record) -> String {
    format!("io.x-k8s.kind.cluster={}", record.mark())
}

fn create(
    docker: Docker,
    kind: &Path,
    home: &ClusterFolder,
    image: &str,
    stop: &CancellationToken,
) -> Result {
    let (docker, record) = (docker.fit_privileges(home, image)?, &home.record);
    let name = record.mark();
    home.write_json(TOOLS, &(image, Vec::<String>::new()))?;
    Tokens::create(home, &config::node_names(record), "system:authenticated")?;
    docker.run(&["volume", "create", &name])?;
    let shared = docker.run(&["volume", "inspect", "--format={{.Mountpoint}}", &name])?;
    // Docker cannot mount them from a path that has a colon, as the cache's may.
    let copy_tokens = docker.command([
        "run",
        "--rm",
        "--pull=never",
        "--network=none",
        "--interactive",
        &format!("--label={}", label_of(record)),
        &format!("--volume={name}:{SHARED_DIR}"),
        "--entrypoint=sh",
        image,
        "-c",
        &format!("umask 077 && cat > {SHARED_DIR}/{TOKEN_FILE}"),
    ]);
    system::run(
        "docker run",
        &copy_tokens.stdin_path(home.path.join(TOKEN_FILE)),
    )?;
    let config = home.write_json(&home.marked(CONFIG), &config::config(record, &shared)?)?;
    let config = File::open(config).and_then(|it| it.lock().map(|()| it));
    let config = config.doing("lock kind's configuration")?;
    // kind keeps the mode of a kubeconfig that is there, and locks it with a second file.
    let kubeconfig = home.write(KUBECONFIG, "")?;
    home.claim(&format!("{KUBECONFIG}.lock"))?;
    if stop.is_cancelled() {
        return Err(Error::Interrupted);
    }
    let command = duct::cmd!(
        kind,
        "create",
        "cluster",
        "--name",
        name,
        "--image",
        image,
        "--config=-",
        "--kubeconfig",
        kubeconfig
    );
    system::run("kind", &docker.around_kind(command.stdin_file(config)))?;
    // kubeadm insists on rotation, with which kubelet drops the token that an API gate needs.
    for node in config::node_names(record) {
        docker.run(&[
            "exec",
            &node,
            "sed",
            "-i",
            "/^rotateCertificates:/d",
            "/var/lib/kubelet/config.yaml",
        ])?;
    }
    Ok(())
}

/// Puts this executable on the nodes, unless they have it, and starts their probes and their
/// records of loop devices.
fn install(docker: &Docker, home: &ClusterFolder, nodes: &[String]) -> Result<Installed> {
    let image = Image::of_this_executable(&home.path)?;
    let root = format!("{SHARED_DIR}/builds/{}", image.tag());
    let installed = Installed {
        program: image.command_under(&root),
        on_node: Vec::new(),
        image: image.name.clone(),
        pull_policy: "Never",
        pull_secret: None,
    };
    let (node_image, earlier): (String, Vec<String>) = home.read_json(TOOLS)?;
    if earlier != installed.program {
        let unpack = [
            "exec",
            "--interactive",
            &nodes[0],
            "sh",
            "-c",
            r#"mkdir -p "$0" && tar -x -C "$0""#,
            &root,
        ];
        system::run(
            "docker exec",
            &docker.command(unpack).stdin_file(image.layer()?),
        )?;
        let mut archive = tempfile::tempfile_in(&home.path).doing("make a file")?;
        image.save(&mut archive).doing("write our image")?;
        import(docker, nodes, &by_descriptor(&archive))?;
        home.write_json(TOOLS, &(node_image, &installed.program))?;
    }
    // Where one runs already, the new one ends at once.
    for node in nodes {
        for args in [&PROBE_ARGS[..], &["watch-devices", node]] {
            let exec = ["exec", "--detach", node].map(str::to_owned);
            let exec = exec.into_iter().chain(installed.internal(args));
            system::run("docker exec", &docker.command(exec))?;
        }
    }
    Ok(installed)
}

fn import(docker: &Docker, nodes: &[String], archive: &Path) -> Result {
    for node in nodes {
        let import = [
            "exec",
            "--interactive",
            node,
            "ctr",
            "--namespace=k8s.io",
            "images",
            "import",
            "-",
        ];
        system::run("docker exec", &docker.command(import).stdin_path(archive))?;
    }
    Ok(())
}

pub fn is_running(record: &Record) -> bool {
    let state = |docker: Docker| {
        docker.run(&[
            "container",
            "inspect",
            "--format={{.State.Running}}",
            &config::node_names(record)[0],
        ])
    };
    Docker::find()
        .and_then(state)
        .is_ok_and(|running| running == "true")
}

/// Loop devices belong to the machine, and outlive the nodes. They go once nothing can attach more.
pub fn down(home: &ClusterFolder) -> Result {
    let (name, label) = (home.record.mark(), label_of(&home.record));
    let docker = Docker::find()?.with_shim_of(home);
    BackendNetwork::clear(home)?;
    // The kind of a killed run may still be making nodes, and gives up when they are taken away.
    while home.is_locked(&home.marked(CONFIG)) {
        let _ = docker.remove_containers(&label);
        std::thread::sleep(BETWEEN_LOOKS);
    }
    await_removal(&docker, &label)?;
    let tools = home.has(TOOLS).then(|| home.read_json(TOOLS)).transpose();
    let (mut scrubbed, (image, program)): (_, (String, Vec<String>)) = match tools {
        Ok(tools) => (Ok(String::new()), tools.unwrap_or_default()),
        Err(error) => (Err(error), Default::default()),
    };
    if let Some((program, args)) = program.split_first() {
        let run = [
            "--privileged",
            &format!("--volume={name}:{SHARED_DIR}"),
            "--entrypoint",
            program,
            &image,
        ];
        let args: Vec<_> = args.iter().map(String::as_str).collect();
        scrubbed = docker.run_container(&[&run[..], &args, &["internal", "scrub"]].concat());
    }
    docker.run(&["volume", "rm", "--force", &name])?;
    home.remove_files()?;
    scrubbed.map(drop).doing(format!(
        "detach the loop devices of {name}: see `losetup --list`"
    ))
}

/// The engine refuses to remove a container that it is removing already.
fn await_removal(docker: &Docker, label: &str) -> Result {
    let deadline = Instant::now() + REMOVAL_TIME;
    loop {
        match docker.remove_containers(label) {
            Err(_) if Instant::now() < deadline => std::thread::sleep(BETWEEN_LOOKS),
            removed => return removed,
        }
    }
}

#[async_trait]
impl Cluster for Kind {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn connector(&self, node: NodeNumber) -> Connect {
        let (name, relay) = (
            self.facts.nodes[node - 1].clone(),
            self.installed.internal(&["relay", PROBE_SOCKET]),
        );
        let docker = self.docker.clone();
        Arc::new(move || {
            let mut command = docker.async_command();
            command.args(["exec", "--interactive", &name]).args(&relay);
            let relay = command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn();
            Box::pin(async move {
                let mut relay = relay.doing("run docker exec")?;
                let pipes = relay
                    .stdout
                    .take()
                    .zip(relay.stdin.take())
                    .ok_or("it has no pipes")
                    .doing("run docker exec")?;
                Ok(Box::new(tokio::io::join(pipes.0, pipes.1)) as Pipe)
            })
        })
    }

    fn process_control(&self, process: Process) -> Option<ProcessControl> {
        let credentials = self
            .tokens
            .of(process)
            .map(|token| (kubeadm::kubeconfig_of(process.component), token));
        Some(ProcessControl {
            credentials,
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
        let gateway =
            Docker::find()?.run(&["container", "inspect", format, &self.facts.nodes[0]])?;
        BackendNetwork::new(
            &self.home,
            gateway
                .parse()
                .doing("find the gateway of kind's network")?,
        )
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

//! Clusters from the real `kind`, with a kubeconfig of their own.

mod config;
mod docker;
pub mod node_image;

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub use self::docker::Docker;
use super::home::{Home, Provider, Record};
use super::tokens::{TOKEN_FILE, Tokens};
use super::{
    Abilities, Berth, Cluster, Facts, Image, Installed, Options, PROBE_ARGS, PROBE_SOCKET,
    SHARED_DIR, Switch, client_from, kubeadm,
};
use crate::cache::Cache;
use crate::error::{Doing, Error, Result};
use crate::gate::Address;
use crate::objects::NODES;
use crate::probe::{Connect, Pipe, Probe};
use crate::scenario::{NodeNumber, Process};
use crate::system::{self, blocking, find_program, random_hex, until};

const START_TIME: Duration = Duration::from_secs(300);
/// In the cluster's directory: the node image, and how to run our program from the shared volume.
const TOOLS: &str = "tools.json";

pub struct Kind {
    home: Home,
    record: Record,
    facts: Facts,
    tokens: Tokens,
    installed: Installed,
}

impl Kind {
    pub async fn up(options: &Options, name: Option<&str>, nodes: usize) -> Result<Self> {
        let (docker, cache, kubernetes) = (Docker::find()?, Cache::open()?, options.kubernetes()?);
        let image = node_image::choose(&docker, options.kind_image.as_deref(), &kubernetes)?;
        let release = docker.run_container(&["--entrypoint=cat", &image, "/kind/version"]);
        let release = release
            .ok()
            .and_then(|it| it.trim_start_matches('v').parse().ok());
        let release = release.ok_or_else(|| {
            Error::unmet(
                format!("{image} is no node image for kind"),
                "name one with --kind-image",
            )
        })?;
        let record = Record::new(Provider::Kind, nodes, &release, options.timers())?;
        let (kind, home) = (
            cache.kind().await?,
            Home::create(&cache, name, &record).await?,
        );
        let (at, its_record) = (Home::at(home.path.clone()), record.clone());
        let created = blocking(move || create(docker, &kind, &at, &its_record, &image)).await;
        let abandoned = Home::at(home.path.clone());
        match async { Self::join(created.map(|()| home)?, &record).await }.await {
            Ok(mut cluster) => {
                cluster.facts.is_throwaway = name.is_none();
                Ok(cluster)
            }
            Err(error) => down(&abandoned, &record).await.and(Err(error)),
        }
    }

    pub async fn join(home: Home, record: &Record) -> Result<Self> {
        home.must_be_running(record)?;
        let (docker, nodes) = (
            Docker::find()?.with_shim_of(&home.path),
            config::node_names(record),
        );
        let (at, engine, names) = (Home::at(home.path.clone()), docker.clone(), nodes.clone());
        let installed = blocking(move || install(&engine, &at, &names)).await?;
        let authority = docker.run(&["exec", &nodes[0], "cat", "/etc/kubernetes/pki/ca.crt"])?;
        let client = client_from(&home.kubeconfig()).await?;
        let objects = NODES.all(&client);
        for name in &nodes {
            let is_ready =
                || async { super::node_is_ready(&objects.get(name).await?.unwrap_or_default()) };
            until(START_TIME, is_ready)
                .await
                .doing(format!("see {name} become ready"))?;
        }
        let facts = Facts {
            client,
            run_id: random_hex(3)?,
            api: Address {
                url: format!("https://{}:6443", nodes[0]),
                authority,
            },
            probed: nodes.clone(),
            nodes,
            volumes_dir: Path::new(SHARED_DIR).join(record.mark()),
            is_throwaway: false,
            abilities: Abilities::all(Some(record.nodes)),
        };
        Ok(Self {
            tokens: Tokens::read(&home)?,
            home,
            record: record.clone(),
            facts,
            installed,
        })
    }
}

fn create(docker: Docker, kind: &Path, home: &Home, record: &Record, image: &str) -> Result {
    let (docker, name) = (docker.fit_privileges(&home.path, image)?, record.mark());
    home.write_json(TOOLS, &(image, Vec::<String>::new()))?;
    Tokens::create(home, &config::node_names(record), "system:authenticated")?;
    docker.run(&["volume", "create", &name])?;
    let shared = docker.run(&["volume", "inspect", "--format={{.Mountpoint}}", &name])?;
    let config = config::config(record, &shared, &home.path.join(TOKEN_FILE))?;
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
        home.kubeconfig()
    );
    run_kind(&docker, &command.stdin_bytes(config.to_string()))?;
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

fn run_kind(docker: &Docker, command: &duct::Expression) -> Result {
    system::run(
        "kind",
        &docker.around(command.env("KIND_EXPERIMENTAL_PROVIDER", "docker")),
    )
    .map(drop)
}

/// Puts this executable on the nodes, unless they have it, and starts their probes.
fn install(docker: &Docker, home: &Home, nodes: &[String]) -> Result<Installed> {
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
        let archive = tempfile::NamedTempFile::new_in(&home.path).doing("make a file")?;
        image.save(archive.path())?;
        import(docker, nodes, archive.path())?;
        home.write_json(TOOLS, &(node_image, &installed.program))?;
    }
    // Where one runs already, the new one ends at once.
    for node in nodes {
        let probe = ["exec", "--detach", node]
            .map(str::to_owned)
            .into_iter()
            .chain(installed.internal(&PROBE_ARGS));
        system::run("docker exec", &docker.command(probe))?;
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

/// Loop devices belong to the machine and would outlive the nodes, so they go first.
pub async fn down(home: &Home, record: &Record) -> Result {
    let (home, name, kind) = (
        Home::at(home.path.clone()),
        record.mark(),
        Cache::open()?.kind().await?,
    );
    blocking(move || {
        let docker = Docker::find()?.with_shim_of(&home.path);
        Berth::clear(&home)?;
        let (image, program): (String, Vec<String>) = home.read_json(TOOLS).unwrap_or_default();
        // In a container of its own, since the nodes may have stopped.
        let mut scrubbed = Ok(String::new());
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
        run_kind(
            &docker,
            &duct::cmd!(
                kind,
                "delete",
                "cluster",
                "--name",
                &name,
                "--kubeconfig",
                home.kubeconfig()
            ),
        )?;
        docker.run(&["volume", "rm", "--force", &name])?;
        std::fs::remove_dir_all(&home.path).doing(format!("remove {}", home.path.display()))?;
        scrubbed.map(drop).doing(format!(
            "detach the loop devices of {name}: see `losetup --list`"
        ))
    })
    .await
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
        Arc::new(move || {
            // Not through duct, which has no pipes that a runtime can wait on.
            let mut command =
                tokio::process::Command::new(find_program("docker").unwrap_or_default());
            command
                .args(["exec", "--interactive", &name])
                .args(&relay)
                .process_group(0);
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

    fn switch(&self, process: Process) -> Option<Switch> {
        let credentials = self
            .tokens
            .of(process)
            .map(|token| (kubeadm::kubeconfig_of(process.component), token));
        Some(Switch {
            credentials,
            ..kubeadm::switch(process.node, process.component, &[])?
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
    fn berth(&self) -> Result<Berth> {
        let format = "--format={{.NetworkSettings.Networks.kind.Gateway}}";
        let gateway =
            Docker::find()?.run(&["container", "inspect", format, &self.facts.nodes[0]])?;
        Berth::new(
            &self.home,
            gateway
                .parse()
                .doing("find the gateway of kind's network")?,
        )
    }

    async fn close(&self) -> Result {
        match self.facts.is_throwaway {
            true => down(&self.home, &self.record).await,
            false => Ok(()),
        }
    }

    fn keep(&self) -> Result<String> {
        self.home.keep()
    }
}

//! A cluster with this executable and a probe on each node: what the storage and the subject are
//! set up on.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kube::api::Patch;
use plugfest_reference::api::VolumeMode;
use plugfest_reference::controller::{self, bare_pod};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::cluster::{Installed, OwnNodes, Shared};
use crate::error::{Doing, Error, Result};
use crate::objects::{ACCOUNTS, NAMESPACES, Run, SECRETS, manifest_name};
use crate::probe::{Probe, Program, Request};
use crate::scenario::{Mode, NodeNumber};
use crate::secrets::{Reference, Secrets};

/// On the nodes, for what lasts no longer than a session.
const SCRATCH: &str = "/run/plugfest/runs";

pub struct ProbedCluster {
    pub cluster: Shared,
    pub run: Run,
    pub release: semver::Version,
    pub probes: Vec<Probe>,
    pub installed: Installed,
    pub stop: CancellationToken,
    /// How long each wait for the storage may go on, once the run has been stopped.
    pub grace: Duration,
    /// For all that is kept of what runs on it.
    pub secrets: Secrets,
}

impl ProbedCluster {
    pub async fn unless_overdue<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        unless_overdue(&self.stop, self.grace, work).await
    }

    pub fn probe(&self, node: NodeNumber) -> &Probe {
        &self.probes[node - 1]
    }

    pub async fn learn_secrets(&self, named: BTreeSet<Reference>) {
        self.secrets.learn_named(&self.run.client, named).await;
    }

    /// The cluster's capabilities say whether there is such a thing.
    pub fn own_nodes(&self) -> Result<&dyn OwnNodes> {
        (self.cluster.own_nodes().ok_or("the cluster is not ours")).doing("reach into a node")
    }

    /// Has a probe remove the run's files when its session ends.
    pub async fn plan_removal(&self, probe: &Probe) -> Result {
        let files = [self.scratch(), self.plugin_dir(), self.uploads()];
        let (key, requests) = ("files".to_owned(), files.map(Request::Remove).into());
        probe.run([Request::Undo { key, requests }]).await
    }

    pub fn scratch(&self) -> PathBuf {
        [SCRATCH, &self.run.id].iter().collect()
    }

    /// Where the run's driver keeps its files, on each node.
    pub fn folder(&self) -> PathBuf {
        self.cluster.facts().volumes_dir.join(&self.run.id)
    }

    /// For the user's programs.
    pub fn uploads(&self) -> PathBuf {
        self.folder().join("programs")
    }

    pub fn plugin_dir(&self) -> PathBuf {
        self.kubelet_dir()
            .join("plugins")
            .join(self.run.name("csi"))
    }

    pub fn kubelet_dir(&self) -> &Path {
        &self.cluster.facts().kubelet_dir
    }

    /// One that takes our pods at once.
    pub async fn create_namespace(&self, name: &str) -> Result {
        let (client, mut namespace) = (&self.run.client, self.run.named(name));
        if self.cluster.own_nodes().is_none() {
            // The cluster's default may be `restricted`, and a plain pod needs root to open a block device.
            namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] =
                json!("baseline");
        }
        NAMESPACES.all(client).create(&namespace).await?;
        // No pod can be made before it is there, and the controller manager takes its time.
        let accounts = ACCOUNTS.within(client, name);
        accounts
            .ensure(&json!({"metadata": {"name": "default"}}))
            .await?;
        if let Some(secret) = &self.installed.pull_secret {
            SECRETS.within(client, name).create(secret).await?;
            let patch = json!({"imagePullSecrets": [{"name": manifest_name(secret)?}]});
            accounts.patch("default", Patch::Merge(&patch)).await?;
        }
        Ok(())
    }

    /// With the rights of a trial's pod. It does nothing.
    pub fn idle_pod(&self, name: &str) -> Value {
        let (installed, args) = (&self.installed, ["internal", "pause"].map(str::to_owned));
        let mut pod = bare_pod(&installed.image, installed.pull_policy, "idle", &args);
        pod["metadata"] = json!({"name": name});
        self.run.label(pod)
    }

    /// Runs a program on a node until the session ends, with a kubeconfig if it is given one.
    pub async fn spawn(
        &self,
        node: NodeNumber,
        name: &str,
        argv: Vec<String>,
        kubeconfig: Option<String>,
    ) -> Result {
        let path = self.scratch().join(format!("{name}.kubeconfig"));
        let variable = ("KUBECONFIG".to_owned(), path.display().to_string());
        let env = kubeconfig
            .is_some()
            .then_some(variable)
            .into_iter()
            .collect();
        let write = kubeconfig.map(|content| Request::Write { path, content });
        let spawn = Request::Spawn(Program {
            name: name.to_owned(),
            argv,
            env,
            lasting: false,
        });
        self.probe(node).run(write.into_iter().chain([spawn])).await
    }
}

/// Gives the work up once it has gone on for `grace` after a stop.
pub async fn unless_overdue<T>(
    stop: &CancellationToken,
    grace: Duration,
    work: impl Future<Output = T>,
) -> Result<T> {
    let overdue = async {
        stop.cancelled().await;
        tokio::time::sleep(grace).await
    };
    tokio::select! {
        done = work => Ok(done),
        () = overdue => Err(Error::Overdue(grace)),
    }
}

/// Gives the pod's container the claim at `path`, as the volume `name`.
pub fn add_claim(pod: &mut Value, name: &str, claim: &str, mode: Mode, path: &str) {
    let mode = match mode {
        Mode::Block => VolumeMode::Block,
        Mode::Filesystem => VolumeMode::Filesystem,
    };
    controller::add_claim(pod, name, claim, mode, path)
}

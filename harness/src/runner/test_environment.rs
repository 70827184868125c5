//! A cluster that is ready for trials: probes open, storage running, subject installed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::try_join_all;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::event_router::EventRouter;
use super::health::Health;
use super::nodes::{label_nodes, read_nodes, selector};
use super::removal::{release_of, remove_run};
use crate::cluster::Shared;
use crate::error::{Doing, Error, Result};
use crate::gate::Address;
use crate::objects::{NAMESPACES, Run};
use crate::probe::Request;
use crate::probed_cluster::{ProbedCluster, unless_overdue};
use crate::results::Folder;
use crate::scenario::Process;
use crate::secrets::Secrets;
use crate::storage::{DriverResources, Plugins, SetUp, Spec, Storage, warm_up};
use crate::subject::{Choice, Implementation};
use crate::system::blocking;

/// The end of the name of the run's own namespace.
pub(super) const SHARED: &str = "shared";
const GRACE: Duration = Duration::from_secs(5);
/// What is given up on there stays in the user's cluster.
const GRACE_OF_A_LASTING_CLUSTER: Duration = Duration::from_secs(60);

pub struct TestEnvironment {
    pub probed: Arc<ProbedCluster>,
    pub implementation: Implementation,
    pub storage: Storage,
    pub driver_resources: DriverResources,
    pub(super) closing: CancellationToken,
    pub router: Arc<EventRouter>,
    pub health: Health,
    pub timeout_scale: f64,
    /// A selector for each node.
    pub selectors: Vec<Value>,
    _heartbeat: Option<tokio_util::task::AbortOnDropHandle<()>>,
    trials: AtomicUsize,
    gated: tokio::sync::Mutex<BTreeSet<Process>>,
}

impl TestEnvironment {
    /// The caller closes the cluster, whether this works or not.
    pub async fn open(
        cluster: Shared,
        subject: &Choice,
        spec: &Arc<Spec>,
        timeout_scale: f64,
        stop: &CancellationToken,
    ) -> Result<Self> {
        let health = Health::new(spec.secrets.clone());
        let router = EventRouter::new(health.clone());
        let grace = match cluster.facts().is_throwaway {
            true => GRACE,
            false => GRACE_OF_A_LASTING_CLUSTER,
        };
        let grace = (grace + spec.timeouts.calls).mul_f64(timeout_scale.clamp(1.0, 1000.0));
        let opened = open_probes(cluster, &router, &spec.secrets, stop.clone(), grace);
        let probed = Arc::new(unless_overdue(stop, grace, opened).await??);
        let namespace = probed.run.name(SHARED);
        let _heartbeat =
            (!probed.cluster.facts().is_throwaway).then(|| probed.run.beat(namespace.clone()));
        let mut driver_resources = DriverResources::default();
        let set_up = SetUp {
            probed: &probed,
            spec,
            namespace: &namespace,
            start_time: spec.start_time(timeout_scale),
        };
        let started = async {
            let (client, own) = (&probed.run.client, probed.run.named(&namespace));
            NAMESPACES.all(client).ensure(&own).await?;
            let nodes = read_nodes(&probed).await?;
            let selectors = nodes.iter().map(selector).collect::<Result<_>>()?;
            let subject = Implementation::open(subject, &probed, &namespace, timeout_scale).await?;
            let storage = set_up.run(&mut driver_resources).await?;
            let label = subject.capabilities.node_label;
            label_nodes(client, &namespace, label, &storage, &nodes).await?;
            Ok((subject, storage, selectors))
        };
        let started = tokio::select! {
            started = started => started,
            error = health.breaks() => Err(error),
            () = stop.cancelled() => Err(Error::Interrupted),
        };
        match started {
            Ok((implementation, storage, selectors)) => Ok(Self {
                probed,
                implementation,
                storage,
                driver_resources,
                closing: CancellationToken::new(),
                router,
                health,
                timeout_scale,
                selectors,
                _heartbeat,
                trials: 0.into(),
                gated: Default::default(),
            }),
            Err(error) => {
                let _ = remove_run(&probed, &driver_resources).await;
                Err(Error::Reported(spec.secrets.blank(&error.explain())))
            }
        }
    }

    /// It must be closed in the usual way even if this fails, since there may be a volume.
    /// For that reason, a stop gives it the grace period.
    pub async fn warm_up(&mut self) -> Result {
        let (spec, namespace) = (self.storage.spec.clone(), self.probed.run.name(SHARED));
        let time = spec.start_time(self.timeout_scale);
        let warmed = tokio::select! {
            warmed = warm_up(&mut self.storage, &self.probed, &namespace, time) => warmed,
            error = self.health.breaks() => Err(error),
        };
        warmed.map_err(|it| Error::Reported(spec.secrets.blank(&it.explain())))
    }

    /// Without its backends or its gates, no verdict on a driver could be trusted.
    pub async fn watch_storage(self: Arc<Self>) {
        let is_gated = self.storage.capabilities.gated.is_ok();
        let loses_its_gates = async {
            match &self.storage.plugins {
                Plugins::Pods(pods) if is_gated => pods.is_replaced().await,
                _ => std::future::pending().await,
            }
        };
        let error = tokio::select! {
            error = self.driver_resources.backends.dies() => error,
            error = loses_its_gates => error,
            () = self.closing.cancelled() => return,
        };
        self.health.mark_broken(&error);
    }

    pub async fn close(&self) -> Result {
        remove_run(&self.probed, &self.driver_resources).await
    }

    pub fn client(&self) -> &kube::Client {
        &self.probed.run.client
    }

    pub fn is_throwaway(&self) -> bool {
        self.probed.cluster.facts().is_throwaway
    }

    pub fn new_namespace(&self) -> String {
        let number = self.trials.fetch_add(1, Ordering::Relaxed) + 1;
        self.probed.run.name(&number.to_string())
    }

    /// A subject that all trials share takes the cluster with it when it fails to start or to stop.
    pub fn depends_on_subject(&self, outcome: Result) -> Result {
        match self.implementation.capabilities.is_shared {
            true => self.health.depends_on(outcome),
            false => outcome,
        }
    }

    /// Without the driver's secrets.
    pub async fn save_log(&self, out: &Folder, folder: &str, name: &str, log: String) -> Result {
        // With a long value this takes seconds, which the other trials must not lose.
        let secrets = self.probed.secrets.clone();
        let log = blocking(move || Ok(secrets.blank_or_withhold(&log))).await?;
        out.write_log(folder, name, &log)
    }

    /// The driver's, its sidecars' and its backends'.
    pub async fn save_storage_logs(&self, results: &Folder, folder: &str) -> Result {
        let plugins = self.storage.plugins.logs(&self.probed);
        let (plugins, backends) = tokio::join!(plugins, self.driver_resources.backends.logs());
        for (name, log) in plugins.into_iter().chain(backends) {
            self.save_log(results, folder, &name, log).await?;
        }
        Ok(())
    }

    /// Puts an API gate in front of one of Kubernetes' components, until this closes. Returns
    /// whether that meant a restart.
    pub async fn gate(&self, process: Process) -> Result<bool> {
        let mut gated = self.gated.lock().await;
        if gated.contains(&process) {
            return Ok(false);
        }
        let (doing, why) = (format!("gate {process}"), "this cluster does not allow it");
        let control = self.probed.cluster.process_control(process);
        let control = control.ok_or(why).doing(&doing)?;
        let (path, token) = control.credentials.ok_or(why).doing(&doing)?;
        let probe = self.probed.probe(control.node);
        let open = Request::ApiGate {
            name: process.component.to_string(),
            upstream: self.probed.cluster.facts().api.clone(),
            confinement: None,
        };
        let gate: Address = probe.ask(open).await?;
        let original: Option<String> = probe.ask(Request::Read(path.clone())).await?;
        let original = original.ok_or("it has no kubeconfig").doing(&doing)?;
        let behind_the_gate = gate.kubeconfig_like(&original, &token)?;
        let restart_with = |content| {
            let path = path.clone();
            let write = [Request::Write { path, content }];
            [&write[..], &control.kill, &control.start].concat()
        };
        // A cluster that goes with this run need not be put back as it was.
        if !self.is_throwaway() {
            let (key, requests) = (format!("gate {process}"), restart_with(original));
            probe.run([Request::Undo { key, requests }]).await?;
        }
        probe.run(restart_with(behind_the_gate)).await?;
        Ok(gated.insert(process))
    }
}

async fn open_probes(
    cluster: Shared,
    router: &Arc<EventRouter>,
    secrets: &Secrets,
    stop: CancellationToken,
    grace: Duration,
) -> Result<ProbedCluster> {
    let facts = cluster.facts().clone();
    let nodes = (1..).zip(&facts.probed);
    let probes = nodes.map(|(number, node)| router.open_probe(&cluster, number, node));
    let probes = try_join_all(probes).await?;
    let (client, id) = (facts.client, facts.run_id);
    let probed = ProbedCluster {
        installed: cluster.install(&probes).await?,
        release: release_of(&client).await?,
        cluster,
        run: Run { client, id },
        probes,
        stop,
        grace,
        secrets: secrets.clone(),
    };
    let files = [probed.scratch(), probed.plugin_dir(), probed.uploads()];
    let (key, requests) = ("files".to_owned(), files.map(Request::Remove).into());
    let undo = Request::Undo { key, requests };
    try_join_all(probed.probes.iter().map(|it| it.run([undo.clone()]))).await?;
    Ok(probed)
}

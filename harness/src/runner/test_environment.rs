//! A cluster that is ready for trials: probes open, storage running, subject installed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::try_join_all;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::component_gates::ComponentGates;
use super::event_router::EventRouter;
use super::health::Health;
use super::node_limits::{has_ip, hides_device_filters, must_admit_pods};
use super::nodes::{label_nodes, read_nodes, selector};
use super::removal::{release_of, remove_run};
use super::room::PodSlots;
use crate::cluster::{Shared, kubelet_is_ready, node_is_ready};
use crate::error::{Doing, Error, Result};
use crate::objects::{NAMESPACES, NODES, Run};
use crate::probed_cluster::{ProbedCluster, unless_overdue};
use crate::results::Folder;
use crate::scenario::{Mode, Process};
use crate::secrets::Secrets;
use crate::storage::{DriverResources, Plugins, SetUp, Spec, Storage, WarmUp, registrations};
use crate::subject::{Choice, Implementation};
use crate::system::{blocking, until};

/// The end of the name of the run's own namespace.
pub(super) const SHARED: &str = "shared";
const RECOVERY_TIME: Duration = Duration::from_secs(60);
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
    /// The nodes have that program.
    pub has_ip: bool,
    pub gates: ComponentGates,
    /// On a user's cluster, after the warm-up.
    pub pod_slots: Option<PodSlots>,
    /// The kernel does not show a cgroup's device filter, so no rule can be added to it.
    pub hides_device_filters: bool,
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
            let hides_device_filters = hides_device_filters(&probed).await?;
            Ok((subject, storage, selectors, hides_device_filters))
        };
        let started = tokio::select! {
            started = started => started,
            error = health.breaks() => Err(error),
            () = stop.cancelled() => Err(Error::Interrupted),
        };
        match started {
            Ok((implementation, storage, selectors, hides_device_filters)) => Ok(Self {
                pod_slots: None,
                hides_device_filters,
                has_ip: has_ip(&probed).await,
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
                gates: Default::default(),
            }),
            Err(error) => {
                let _ = remove_run(&probed, &driver_resources).await;
                Err(Error::Reported(spec.secrets.blank(&error.explain())))
            }
        }
    }

    /// It must be closed in the usual way even if this fails, since there may be a volume.
    /// For that reason, a stop gives it the grace period.
    pub async fn warm_up(&mut self, modes: &BTreeSet<Mode>) -> Result {
        // The trials' are numbered from 1.
        let (probed, namespace) = (&*self.probed, &self.probed.run.name("0"));
        let warm_up = WarmUp {
            probed,
            namespace,
            selector: &self.selectors[0],
            modes,
            timeout_scale: self.timeout_scale,
        };
        let warmed = async {
            let is_a_users = probed.cluster.own_nodes().is_none();
            if is_a_users || !self.storage.spec.is_loop() {
                probed.create_namespace(namespace).await?;
            }
            if is_a_users {
                self.pod_slots = Some(PodSlots::of(probed).await?);
                must_admit_pods(probed, namespace).await?;
            }
            warm_up.run(&mut self.storage).await
        };
        let warmed = tokio::select! {
            warmed = warmed => warmed,
            error = self.health.breaks() => Err(error),
        };
        warmed.map_err(|it| Error::Reported(probed.secrets.blank(&it.explain())))
    }

    /// Without its backends or its gates, no verdict on a driver could be trusted.
    pub async fn watch_storage(self: Arc<Self>) {
        let is_gated = self.storage.capabilities.gated.is_ok();
        let loses_its_gates = async {
            match &*self.storage.plugins {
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

    /// Puts an API gate in front of a component that all trials share, until this closes. Returns
    /// whether that meant a restart.
    pub async fn gate(&self, process: Process) -> Result<bool> {
        self.gates
            .put_in(&self.probed, &self.storage.plugins, process)
            .await
    }

    /// After a trial that has disturbed it: every node takes pods, and has the driver.
    pub async fn recovers(&self) -> Result {
        let (client, storage) = (self.client(), &self.storage);
        let names = Vec::from_iter(storage.nodes.iter().map(|it| it.node.clone()));
        let is_fit = || async {
            for name in &self.probed.cluster.facts().nodes {
                let node = NODES.all(client).need(name).await?;
                // A user's node may have taints of its own.
                self.probed
                    .cluster
                    .own_nodes()
                    .map_or_else(|| kubelet_is_ready(&node), |_| node_is_ready(&node))?;
            }
            let found = registrations(client, &names, &storage.driver.name).await?;
            let lacking = names
                .get(found.len())
                .map(|it| format!("kubelet on {it} has lost the driver"));
            lacking.map_or(Ok(()), Err).doing("use the driver")
        };
        until(
            RECOVERY_TIME.mul_f64(self.timeout_scale.clamp(1.0, 1000.0)),
            is_fit,
        )
        .await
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
    try_join_all(probed.probes.iter().map(|it| probed.plan_removal(it))).await?;
    Ok(probed)
}

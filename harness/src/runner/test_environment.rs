//! A cluster that is ready for trials: probes open, storage running, subject installed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::try_join_all;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::event_router::EventRouter;
use super::interception::ParkedCall;
use super::nodes::{label_nodes, labels_of_nodes, selector};
use crate::cluster::{ProcessControl, Shared};
use crate::error::{Doing, Error, Result};
use crate::gate::Address;
use crate::invariant::Invariant;
use crate::objects::{NAMESPACES, Run};
use crate::probe::{Probe, ProbeEvent, Request};
use crate::probed_cluster::{ProbedCluster, unless_overdue};
use crate::scenario::{Component, Plan, Process};
use crate::storage::{DriverResources, Plugins, SetUp, Skip, Spec, Storage};
use crate::subject::{Choice, Implementation};

/// The end of the name of the run's own namespace.
pub(super) const SHARED: &str = "shared";
const GRACE: Duration = Duration::from_secs(5);
/// What is given up on there stays in the user's cluster.
const GRACE_OF_A_LASTING_CLUSTER: Duration = Duration::from_secs(60);

pub struct TestEnvironment {
    pub probed: ProbedCluster,
    pub implementation: Arc<Implementation>,
    pub storage: Storage,
    pub driver_resources: DriverResources,
    pub(super) closing: CancellationToken,
    pub router: Arc<EventRouter>,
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
        let router = Arc::new(EventRouter::new(spec.secrets.clone()));
        let grace = match cluster.facts().is_throwaway {
            true => GRACE,
            false => GRACE_OF_A_LASTING_CLUSTER,
        };
        let grace = (grace + spec.timeouts.calls).mul_f64(timeout_scale.clamp(1.0, 1000.0));
        let opened = open_probes(cluster, &router, stop.clone(), grace);
        let probed = unless_overdue(stop, grace, opened).await??;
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
            NAMESPACES
                .all(&probed.run.client)
                .ensure(&probed.run.named(&namespace))
                .await?;
            let labels = labels_of_nodes(&probed).await?;
            let implementation =
                Implementation::open(subject, &probed, &namespace, timeout_scale).await?;
            let storage = set_up.run(&mut driver_resources).await?;
            label_nodes(&probed, &namespace, &implementation, &storage, &labels).await?;
            Ok((
                implementation,
                storage,
                labels.iter().map(selector).collect(),
            ))
        };
        let started = tokio::select! {
            started = started => started,
            reason = router.breaks() => Err(Error::Reported(reason)),
            () = stop.cancelled() => Err(Error::Interrupted),
        };
        match started {
            Ok((implementation, storage, selectors)) => Ok(Self {
                probed,
                implementation: Arc::new(implementation),
                storage,
                driver_resources,
                closing: CancellationToken::new(),
                router,
                selectors,
                _heartbeat,
                trials: 0.into(),
                gated: Default::default(),
            }),
            Err(error) => {
                let _ = super::closing::remove_run(&probed, &driver_resources).await;
                Err(Error::Reported(spec.secrets.blank(&error.explain())))
            }
        }
    }

    /// It must be closed in the usual way even if this fails, since there may be a volume.
    /// For that reason, a stop gives it the grace period.
    pub async fn warm_up(&mut self, timeout_scale: f64) -> Result {
        let (spec, namespace) = (self.storage.spec.clone(), self.probed.run.name(SHARED));
        let time = spec.start_time(timeout_scale);
        let warmed = tokio::select! {
            warmed = self.storage.warm_up(&self.probed, &namespace, time) => warmed,
            reason = self.router.breaks() => Err(Error::Reported(reason)),
        };
        warmed.map_err(|it| Error::Reported(spec.secrets.blank(&it.explain())))
    }

    /// Without its backends or its gates, no verdict on a driver could be trusted.
    pub async fn watch_storage(self: Arc<Self>) {
        let loses_its_gates = async {
            match &self.storage.plugins {
                Plugins::Pods(pods) if self.storage.capabilities.gated.is_ok() => {
                    pods.is_replaced().await
                }
                _ => std::future::pending().await,
            }
        };
        let error = tokio::select! {
            error = self.driver_resources.backends.dies() => error,
            error = loses_its_gates => error,
            () = self.closing.cancelled() => return,
        };
        self.router.mark_broken(error.explain());
    }

    pub fn new_namespace(&self) -> String {
        self.probed
            .run
            .name(&(self.trials.fetch_add(1, Ordering::Relaxed) + 1).to_string())
    }

    /// Why a plan cannot run here, beyond what could be known before the cluster was open.
    pub fn obstacle(&self, plan: &Plan, subject: &Choice) -> Option<Skip> {
        let uncrashable = |(process, stays_down): (Process, bool)| match self
            .process_control(process)
        {
            None if process.component.is_shared() && !process.component.is_storage() => {
                Some(format!("{process} cannot be crashed on this cluster"))
            }
            None if process.component == Component::Controller => {
                let node = self.implementation.installed()?.beyond_reach.as_ref()?;
                Some(format!(
                    "virt-controller cannot be crashed, since {node} has no probe"
                ))
            }
            Some(process_control) if process_control.carries_probe && stays_down => Some(format!(
                "{process} can only be restarted here, since the probe is reached through it"
            )),
            _ => None,
        };
        let unreachable = self.why_nodes_are_unreachable();
        let unreachable = (unreachable.filter(|_| plan.uses_subject()))
            .map(|why| format!("no VM can be judged: {why}"));
        let capabilities = &self.probed.cluster.facts().capabilities;
        let of_the_cluster = super::job::obstacle(plan, subject, capabilities)
            .or(unreachable)
            .or_else(|| plan.victims().find_map(uncrashable));
        match (self.storage.capabilities.obstacle(plan), of_the_cluster) {
            (Some(Skip::Untestable(_)) | None, Some(why)) => Some(Skip::Untestable(why)),
            (of_the_driver, _) => of_the_driver,
        }
    }

    pub fn why_nodes_are_unreachable(&self) -> Option<String> {
        self.probed
            .cluster
            .facts()
            .capabilities
            .reach_nodes
            .clone()
            .err()
    }

    /// What there is no means to check here, and why.
    pub fn not_checked(&self) -> BTreeMap<Invariant, String> {
        let no_gate = self.storage.capabilities.gated.clone().err();
        [Invariant::CsiOrder, Invariant::CsiContract]
            .into_iter()
            .filter_map(|it| Some((it, no_gate.clone()?)))
            .collect()
    }

    pub fn process_control(&self, process: Process) -> Option<ProcessControl> {
        self.probed.cluster.process_control(process)
    }

    /// Puts an API gate in front of one of Kubernetes' components, until this closes. Returns
    /// whether that meant a restart.
    pub async fn gate(&self, process: Process) -> Result<bool> {
        let mut gated = self.gated.lock().await;
        if gated.contains(&process) {
            return Ok(false);
        }
        let cannot = || Error::Reported(format!("this cluster's {process} cannot be gated"));
        let process_control = self.process_control(process).ok_or_else(cannot)?;
        let (probe, (path, token)) = (
            self.probed.probe(process_control.node),
            process_control.credentials.ok_or_else(cannot)?,
        );
        let (name, upstream) = (
            process.component.to_string(),
            self.probed.cluster.facts().api.clone(),
        );
        let gate: Address = probe
            .ask(Request::ApiGate {
                name,
                upstream,
                confinement: None,
            })
            .await?;
        let original: Option<String> = probe.ask(Request::Read(path.clone())).await?;
        let original = original.ok_or_else(cannot)?;
        let behind_the_gate = gate.kubeconfig_like(&original, &token)?;
        let restart_with = |content| {
            [
                vec![Request::Write {
                    path: path.clone(),
                    content,
                }],
                process_control.kill.clone(),
                process_control.start.clone(),
            ]
            .concat()
        };
        // A cluster that goes with this run need not be put back as it was.
        if !self.probed.cluster.facts().is_throwaway {
            let requests = restart_with(original);
            probe
                .run([Request::Undo {
                    key: format!("gate {process}"),
                    requests,
                }])
                .await?;
        }
        probe.run(restart_with(behind_the_gate)).await?;
        Ok(gated.insert(process))
    }
}

async fn open_probes(
    cluster: Shared,
    router: &Arc<EventRouter>,
    stop: CancellationToken,
    grace: Duration,
) -> Result<ProbedCluster> {
    let facts = cluster.facts().clone();
    let probes = try_join_all(
        (1..)
            .zip(&facts.probed)
            .map(|(number, node)| open_probe(&cluster, number, node, router)),
    )
    .await?;
    let installed = cluster.install(&probes).await?;
    let release = release_of(&facts.client).await?;
    let probed = ProbedCluster {
        cluster,
        run: Run {
            client: facts.client,
            id: facts.run_id,
        },
        release,
        probes,
        installed,
        stop,
        grace,
        secrets: router.secrets.clone(),
    };
    let requests = vec![
        Request::Remove(probed.scratch()),
        Request::Remove(probed.plugin_dir()),
        Request::Remove(probed.uploads()),
    ];
    try_join_all(probed.probes.iter().map(|it| {
        it.run([Request::Undo {
            key: "files".to_owned(),
            requests: requests.clone(),
        }])
    }))
    .await?;
    Ok(probed)
}

async fn open_probe(
    cluster: &Shared,
    number: usize,
    node: &str,
    router: &Arc<EventRouter>,
) -> Result<Probe> {
    let (arrivals, mut arrived) = mpsc::unbounded_channel();
    let (name, hearer, router) = (node.to_owned(), router.clone(), router.clone());
    let hear = move |probe_event| match probe_event {
        ProbeEvent::Arrived { call, traffic } => drop(arrivals.send((call, traffic))),
        probe_event => hearer.hear(&name, probe_event),
    };
    let probe = Probe::open(node, cluster.connector(number), hear).await?;
    let orders = probe.clone();
    tokio::spawn(async move {
        while let Some((call, traffic)) = arrived.recv().await {
            let (router, parked) = (
                router.clone(),
                ParkedCall {
                    probe: orders.clone(),
                    call,
                },
            );
            tokio::spawn(async move { router.route(number, parked, traffic).await });
        }
    });
    Ok(probe)
}

pub(super) async fn release_of(client: &kube::Client) -> Result<semver::Version> {
    let version = client
        .apiserver_version()
        .await
        .doing("ask the API server for its version")?
        .git_version;
    semver::Version::parse(version.trim_start_matches('v'))
        .doing(format!("read the version `{version}`"))
}

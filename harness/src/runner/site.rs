//! A cluster that is ready for trials: probes open, storage running, subject installed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::try_join_all;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::interception::Passage;
use super::nodes::{label_nodes, labels_of_nodes, selector};
use super::switchboard::Switchboard;
use crate::cluster::{Shared, Switch};
use crate::error::{Doing, Error, Result};
use crate::gate::Address;
use crate::invariant::Invariant;
use crate::objects::{NAMESPACES, Run};
use crate::probe::{News, Probe, Request};
use crate::scenario::{Component, Plan, Process};
use crate::stage::Stage;
use crate::storage::{Fittings, Obstacle, Plugins, SetUp, Spec, Storage};
use crate::subject::{Choice, Implementation};

/// The end of the name of the run's own namespace.
pub(super) const SHARED: &str = "shared";
const GRACE: Duration = Duration::from_secs(5);
/// What is given up on there stays in the user's cluster.
const GRACE_OF_A_LASTING_CLUSTER: Duration = Duration::from_secs(60);

pub struct Site {
    pub stage: Stage,
    pub implementation: Arc<Implementation>,
    pub storage: Storage,
    pub fittings: Fittings,
    pub(super) closing: CancellationToken,
    pub board: Arc<Switchboard>,
    /// A selector for each node.
    pub selectors: Vec<Value>,
    _heartbeat: Option<tokio_util::task::AbortOnDropHandle<()>>,
    trials: AtomicUsize,
    gated: tokio::sync::Mutex<BTreeSet<Process>>,
}

impl Site {
    /// The caller closes the cluster, whether this works or not.
    pub async fn open(
        cluster: Shared,
        subject: &Choice,
        spec: &Arc<Spec>,
        timeout_scale: f64,
        stop: &CancellationToken,
    ) -> Result<Self> {
        let board = Arc::new(Switchboard::new(spec.secrets.clone()));
        let grace = match cluster.facts().is_throwaway {
            true => GRACE,
            false => GRACE_OF_A_LASTING_CLUSTER,
        };
        let grace = (grace + spec.timeouts.calls).mul_f64(timeout_scale.clamp(1.0, 1000.0));
        let stage = set_stage(cluster, &board, stop.clone(), grace).await?;
        let namespace = stage.run.name(SHARED);
        let _heartbeat =
            (!stage.cluster.facts().is_throwaway).then(|| stage.run.beat(namespace.clone()));
        let mut fittings = Fittings::default();
        let set_up = SetUp {
            stage: &stage,
            spec,
            namespace: &namespace,
            start_time: spec.start_time(timeout_scale),
        };
        let started = async {
            NAMESPACES
                .all(&stage.run.client)
                .ensure(&stage.run.named(&namespace))
                .await?;
            let labels = labels_of_nodes(&stage).await?;
            let implementation =
                Implementation::open(subject, &stage, &namespace, timeout_scale).await?;
            let storage = set_up.run(&mut fittings).await?;
            label_nodes(&stage, &namespace, &implementation, &storage, &labels).await?;
            Ok((
                implementation,
                storage,
                labels.iter().map(selector).collect(),
            ))
        };
        let started = tokio::select! {
            started = started => started,
            reason = board.breaks() => Err(Error::Reported(reason)),
            () = stop.cancelled() => Err(Error::Interrupted),
        };
        match started {
            Ok((implementation, storage, selectors)) => Ok(Self {
                stage,
                implementation: Arc::new(implementation),
                storage,
                fittings,
                closing: CancellationToken::new(),
                board,
                selectors,
                _heartbeat,
                trials: 0.into(),
                gated: Default::default(),
            }),
            Err(error) => {
                let _ = super::closing::strike(&stage, &fittings).await;
                Err(Error::Reported(spec.secrets.blank(&error.explain())))
            }
        }
    }

    /// The site must be closed in the usual way even if this fails, since there may be a volume.
    /// For that reason, a stop gives it the grace period.
    pub async fn warm_up(&mut self, timeout_scale: f64) -> Result {
        let (spec, namespace) = (self.storage.spec.clone(), self.stage.run.name(SHARED));
        let time = spec.start_time(timeout_scale);
        let warmed = tokio::select! {
            warmed = self.storage.warm_up(&self.stage, &namespace, time) => warmed,
            reason = self.board.breaks() => Err(Error::Reported(reason)),
        };
        warmed.map_err(|it| Error::Reported(spec.secrets.blank(&it.explain())))
    }

    /// Without its backends or its gates, no verdict on a driver could be trusted.
    pub async fn watch_storage(self: Arc<Self>) {
        let loses_its_gates = async {
            match &self.storage.plugins {
                Plugins::Pods(pods) if self.storage.abilities.gated.is_ok() => {
                    pods.is_replaced().await
                }
                _ => std::future::pending().await,
            }
        };
        let error = tokio::select! {
            error = self.fittings.backends.dies() => error,
            error = loses_its_gates => error,
            () = self.closing.cancelled() => return,
        };
        self.board.mark_broken(error.explain());
    }

    pub fn new_namespace(&self) -> String {
        self.stage
            .run
            .name(&(self.trials.fetch_add(1, Ordering::Relaxed) + 1).to_string())
    }

    /// Why a plan cannot run here, beyond what could be known before the cluster was open.
    pub fn obstacle(&self, plan: &Plan, subject: &Choice) -> Option<Obstacle> {
        let uncrashable = |(process, stays_down): (Process, bool)| match self.switch(process) {
            None if process.component.is_shared() && !process.component.is_storage() => {
                Some(format!("{process} cannot be crashed on this cluster"))
            }
            None if process.component == Component::Controller => {
                let node = self.implementation.installed()?.beyond_reach.as_ref()?;
                Some(format!(
                    "virt-controller cannot be crashed, since {node} has no probe"
                ))
            }
            Some(switch) if switch.carries_probe && stays_down => Some(format!(
                "{process} can only be restarted here, since the probe is reached through it"
            )),
            _ => None,
        };
        let unreachable = self.why_nodes_are_unreachable();
        let unreachable = (unreachable.filter(|_| plan.uses_subject()))
            .map(|why| format!("no VM can be judged: {why}"));
        let abilities = &self.stage.cluster.facts().abilities;
        let of_the_cluster = super::job::obstacle(plan, subject, abilities)
            .or(unreachable)
            .or_else(|| plan.victims().find_map(uncrashable));
        match (self.storage.abilities.obstacle(plan), of_the_cluster) {
            (Some(Obstacle::Untestable(_)) | None, Some(why)) => Some(Obstacle::Untestable(why)),
            (of_the_driver, _) => of_the_driver,
        }
    }

    pub fn why_nodes_are_unreachable(&self) -> Option<String> {
        self.stage
            .cluster
            .facts()
            .abilities
            .reach_nodes
            .clone()
            .err()
    }

    /// What there is no means to check here, and why.
    pub fn not_checked(&self) -> BTreeMap<Invariant, String> {
        let no_gate = self.storage.abilities.gated.clone().err();
        [Invariant::CsiOrder, Invariant::CsiContract]
            .into_iter()
            .filter_map(|it| Some((it, no_gate.clone()?)))
            .collect()
    }

    pub fn switch(&self, process: Process) -> Option<Switch> {
        self.stage.cluster.switch(process)
    }

    /// Puts an API gate in front of one of Kubernetes' components, until the site closes. Returns
    /// whether that meant a restart.
    pub async fn gate(&self, process: Process) -> Result<bool> {
        let mut gated = self.gated.lock().await;
        if gated.contains(&process) {
            return Ok(false);
        }
        let cannot = || Error::Reported(format!("this cluster's {process} cannot be gated"));
        let switch = self.switch(process).ok_or_else(cannot)?;
        let (probe, (path, token)) = (
            self.stage.probe(switch.node),
            switch.credentials.ok_or_else(cannot)?,
        );
        let (name, upstream) = (
            process.component.to_string(),
            self.stage.cluster.facts().api.clone(),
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
                switch.kill.clone(),
                switch.start.clone(),
            ]
            .concat()
        };
        // A cluster that goes with this run need not be put back as it was.
        if !self.stage.cluster.facts().is_throwaway {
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

async fn set_stage(
    cluster: Shared,
    board: &Arc<Switchboard>,
    stop: CancellationToken,
    grace: Duration,
) -> Result<Stage> {
    let facts = cluster.facts().clone();
    let probes = try_join_all(
        (1..)
            .zip(&facts.probed)
            .map(|(number, node)| open_probe(&cluster, number, node, board)),
    )
    .await?;
    let installed = cluster.install(&probes).await?;
    let release = release_of(&facts.client).await?;
    let stage = Stage {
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
        secrets: board.secrets.clone(),
    };
    let requests = vec![
        Request::Remove(stage.scratch()),
        Request::Remove(stage.plugin_dir()),
        Request::Remove(stage.uploads()),
    ];
    try_join_all(stage.probes.iter().map(|it| {
        it.run([Request::Undo {
            key: "files".to_owned(),
            requests: requests.clone(),
        }])
    }))
    .await?;
    Ok(stage)
}

async fn open_probe(
    cluster: &Shared,
    number: usize,
    node: &str,
    board: &Arc<Switchboard>,
) -> Result<Probe> {
    let (arrivals, mut arrived) = mpsc::unbounded_channel();
    let (name, hearer, router) = (node.to_owned(), board.clone(), board.clone());
    let hear = move |news| match news {
        News::Arrived { call, traffic } => drop(arrivals.send((call, traffic))),
        news => hearer.hear(&name, news),
    };
    let probe = Probe::open(node, cluster.connector(number), hear).await?;
    let orders = probe.clone();
    tokio::spawn(async move {
        while let Some((call, traffic)) = arrived.recv().await {
            let (router, passage) = (
                router.clone(),
                Passage {
                    probe: orders.clone(),
                    call,
                },
            );
            tokio::spawn(async move { router.route(number, passage, traffic).await });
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

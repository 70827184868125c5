//! A driver that runs in pods: finding its sockets, putting gates in front of them, and crashing it.
//!
//! Its objects are never edited, so a gate leaves nothing that could outlast the pods.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use futures::TryFutureExt;
use futures::future::join_all;
use plugfest_agent::behind_the_gate;
use plugfest_agent::protocol::Description;
use serde_json::Value;

use super::endpoint::{CONTROLLER, Endpoint, node_plugin};
use super::sidecar_pods::{LONGEST_BACK_OFF, SidecarPods};
use super::sockets::socket_on_the_node;
use super::spec::{self, Plugin};
use crate::error::{Doing, Error, Result};
use crate::objects::{Objects, PODS, Pod, RUN_LABEL, parse};
use crate::probe::{Request, on_the_node};
use crate::probed_cluster::ProbedCluster;
use crate::progress::activity;
use crate::scenario::{NodeNumber, Process};
use crate::secrets::Reference;
use crate::system::{lock, until};

/// A wrong path is told by the end of that wait, so it gets only this part of the time for a start.
const SOCKET_SHARE: u32 = 5;
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

pub struct Pods {
    pods: Objects,
    namespace: String,
    instances: Mutex<Vec<Instance>>,
    node_plugin: Plugin,
    pub sidecars: SidecarPods,
    /// The nodes that a step has taken away, whose node plugins may have been evicted.
    lost: Mutex<BTreeSet<NodeNumber>>,
    /// Of those pods, with the sidecars, each after its pod's name.
    containers: BTreeSet<(String, String)>,
    /// The Secrets that they take.
    named: BTreeSet<Reference>,
    /// This run installed every one of them.
    pub are_ours: bool,
    start_time: Duration,
    /// The ids of the containers that we have killed.
    killed: Mutex<BTreeSet<String>>,
}

/// One of the driver's containers.
#[derive(Clone, Debug)]
struct Instance {
    process: Process,
    pod: String,
    uid: String,
    container: String,
    node: String,
    /// On its node.
    socket: PathBuf,
}

/// One of the driver's pods, and the Secrets that it takes.
struct DriverPod {
    pod: Pod,
    secrets: BTreeSet<Reference>,
}

impl DriverPod {
    fn parse(object: &Value, namespace: &str) -> Result<Self> {
        let pod = parse("pods", object)?;
        let secrets = Reference::in_pod(&object["spec"], namespace);
        Ok(Self { pod, secrets })
    }
}

impl Pods {
    /// Waits until the controller, and the first node's plugin, are ready.
    pub async fn find(
        probed: &ProbedCluster,
        given: &spec::Pods,
        start_time: Duration,
    ) -> Result<Self> {
        let pods = PODS.within(&probed.run.client, &given.namespace);
        let nodes = &probed.cluster.facts().nodes;
        let _activity = activity("waiting for the driver's pods");
        let (mut instances, mut are_ours) = (Vec::new(), true);
        let (mut containers, mut named) = (BTreeSet::new(), BTreeSet::new());
        for (plugin, is_controller) in [(&given.controller, true), (&given.node, false)] {
            let needed = (!is_controller).then_some(nodes.as_slice());
            let ready = until(start_time, || {
                ready_pods(probed, &pods, &given.namespace, plugin, needed)
            });
            for (node, DriverPod { pod, secrets }) in ready.await? {
                are_ours &= pod.metadata.label(RUN_LABEL) == Some(&probed.run.id);
                let names = pod.spec.containers.iter().map(|it| it.name.clone());
                containers.extend(names.map(|it| (pod.metadata.name.clone(), it)));
                named.extend(secrets);
                let index = nodes.iter().position(|it| *it == node && !is_controller);
                instances.push(Instance {
                    process: index.map_or(CONTROLLER, |it| node_plugin(it + 1)),
                    socket: socket_on_the_node(&pod, plugin, probed.kubelet_dir())?,
                    pod: pod.metadata.name,
                    uid: pod.metadata.uid,
                    container: plugin.container.clone(),
                    node,
                });
            }
        }
        probed.learn_secrets(named.clone()).await;
        Ok(Self {
            pods,
            namespace: given.namespace.clone(),
            instances: Mutex::new(instances),
            node_plugin: given.node.clone(),
            sidecars: SidecarPods::find(probed, given).await?,
            lost: Mutex::default(),
            containers,
            named,
            are_ours,
            start_time,
            killed: Mutex::default(),
        })
    }

    fn all(&self) -> impl Iterator<Item = Instance> + use<> {
        lock(&self.instances).clone().into_iter()
    }

    fn of(&self, process: Process) -> impl Iterator<Item = Instance> + use<> {
        self.all().filter(move |it| it.process == process)
    }

    /// A step can take only a node away that has nothing of the driver's but its node plugin.
    pub fn has_a_controller_on(&self, node: &str) -> bool {
        self.of(CONTROLLER).any(|it| it.node == node) || self.sidecars.nodes().any(|it| it == node)
    }

    pub fn lose(&self, node: NodeNumber) {
        lock(&self.lost).insert(node);
    }

    /// On a node that boots, before the driver is there.
    pub async fn put_gate_back(&self, probed: &ProbedCluster, node: NodeNumber) -> Result {
        let splices = self.of(node_plugin(node)).map(|it| it.splice(true));
        probed.probe(node).run(splices).await
    }

    /// Waits for the node plugin of a node that is back, which may be in a new pod.
    pub async fn regain(&self, probed: &ProbedCluster, node: NodeNumber) -> Result {
        let Some(old) = self.of(node_plugin(node)).next() else {
            return Ok(());
        };
        let (nodes, describe) = (
            [old.node.clone()],
            Request::Describe(old.endpoint(probed)?.socket),
        );
        let is_back = || async {
            let mut found = ready_pods(
                probed,
                &self.pods,
                &self.namespace,
                &self.node_plugin,
                Some(&nodes),
            )
            .await?;
            probed.probe(node).run([describe.clone()]).await?;
            Ok(found.swap_remove(0).1.pod.metadata)
        };
        let new = until(self.start_time + LONGEST_BACK_OFF, is_back).await?;
        for it in lock(&self.instances)
            .iter_mut()
            .filter(|it| it.process == old.process)
        {
            (it.pod, it.uid) = (new.name.clone(), new.uid.clone());
        }
        lock(&self.lost).remove(&node);
        Ok(())
    }

    /// How many of the first nodes have the node plugin.
    pub fn nodes(&self) -> usize {
        (1..)
            .take_while(|node| self.of(node_plugin(*node)).next().is_some())
            .count()
    }

    /// A node that has one of the sockets, and no probe.
    pub fn unprobed_node(&self, probed: &ProbedCluster) -> Option<String> {
        self.all()
            .find(|it| it.probe(probed).is_err())
            .map(|it| it.node)
    }

    /// Only once the gates are in.
    pub fn endpoint(&self, probed: &ProbedCluster, process: Process) -> Result<Endpoint> {
        let instance = self.of(process).next().ok_or("the driver has none");
        instance.doing(format!("find {process}"))?.endpoint(probed)
    }

    pub async fn put_gates_in(&self, probed: &ProbedCluster) -> Result<Description> {
        let mut done = BTreeSet::new();
        for it in self
            .all()
            .filter(|it| done.insert((it.node.clone(), it.socket.clone())))
        {
            let probe = probed.probe(it.probe(probed)?);
            // A pod can be Ready before its driver listens. If it never does, the gate says so.
            let _activity = activity(format!("waiting for the socket of pod {}", it.pod));
            let (own, behind) = (on_the_node(&it.socket), it.endpoint(probed)?.socket);
            let describe = |socket: &PathBuf| probe.run([Request::Describe(socket.clone())]);
            let listens = || describe(&own).or_else(|_| describe(&behind));
            let _ = until(self.start_time / SOCKET_SHARE, listens).await;
            probe.run([it.splice(false)]).await?;
        }
        // Its sidecars are connected to it already, and only its end makes them connect again.
        self.kill(probed, CONTROLLER).await?;
        self.revive(probed, CONTROLLER).await?;
        let describe = async |process| {
            let Endpoint { probe, socket } = self.endpoint(probed, process)?;
            let request = Request::Describe(socket);
            let describe = || probed.probe(probe).ask::<Description>(request.clone());
            until(self.start_time, describe).await
        };
        Description::of_both(
            &describe(CONTROLLER).await?,
            &describe(node_plugin(1)).await?,
        )
    }

    pub async fn kill(&self, probed: &ProbedCluster, process: Process) -> Result {
        for it in self.of(process) {
            if let Some(id) = self.pod_of(&it).await?.pod.running_container(&it.container)
                && lock(&self.killed).insert(id.clone())
            {
                let probe = probed.probe(it.probe(probed)?);
                probe.run([Request::KillContainer(id)]).await?;
            }
        }
        Ok(())
    }

    /// kubelet does the starting.
    pub async fn revive(&self, probed: &ProbedCluster, process: Process) -> Result {
        let _activity = activity(format!("waiting for kubelet to start {process} again"));
        for it in self.of(process) {
            let Endpoint { probe, socket } = it.endpoint(probed)?;
            let is_back = || async {
                let found = self.pod_of(&it).await?;
                let id = found.pod.running_container(&it.container);
                if id.is_none_or(|id| lock(&self.killed).contains(&id)) || !is_ready(&found.pod) {
                    return Err(not_ready(probed, &self.pods, &found).await);
                }
                let describe = Request::Describe(socket.clone());
                probed.probe(probe).run([describe]).await
            };
            until(self.start_time + LONGEST_BACK_OFF, is_back).await?;
        }
        Ok(())
    }

    async fn pod_of(&self, Instance { pod, uid, .. }: &Instance) -> Result<DriverPod> {
        let found = self.pods.get(pod).await?;
        let found = found.map(|it| DriverPod::parse(&it, &self.namespace));
        match found.transpose()? {
            Some(found) if found.pod.metadata.uid == *uid => Ok(found),
            _ => Err(Error::unmet(
                format!("the driver's pod {pod} went away, and its gate with it"),
                "run again while nothing updates or evicts the driver",
            )),
        }
    }

    /// Returns when calls may be going past the gates.
    pub async fn is_replaced(&self) -> Error {
        loop {
            tokio::time::sleep(BETWEEN_LOOKS).await;
            for instance in self.all() {
                // A step may have killed the API server.
                if let Err(error @ Error::Unmet { .. }) = self.pod_of(&instance).await
                    && !lock(&self.lost).contains(&instance.process.node)
                    && self.all().any(|it| it.uid == instance.uid)
                {
                    return error;
                }
            }
        }
    }

    pub fn name_of_log(&self, process: Process) -> Option<String> {
        self.of(process)
            .next()
            .map(|it| format!("{}.{}", it.pod, it.container))
    }

    /// Of every container, the sidecars too, each with a name for its file.
    pub async fn logs(&self, probed: &ProbedCluster) -> Vec<(String, String)> {
        probed.learn_secrets(self.named.clone()).await;
        let log = async |(pod, container): &(String, String)| {
            let log = self.pods.log(pod, container).await;
            (format!("{pod}.{container}"), log)
        };
        join_all(self.containers.iter().map(log)).await
    }
}

impl Instance {
    fn splice(&self, is_booting: bool) -> Request {
        let (socket, node) = (on_the_node(&self.socket), self.node.clone());
        Request::Splice {
            socket,
            node,
            is_booting,
        }
    }

    fn probe(&self, probed: &ProbedCluster) -> Result<NodeNumber> {
        let index = probed.probes.iter().position(|it| it.node == self.node);
        let index = index.ok_or("it has no probe");
        Ok(index.doing(format!("reach node {}", self.node))? + 1)
    }

    fn endpoint(&self, probed: &ProbedCluster) -> Result<Endpoint> {
        Ok(Endpoint {
            probe: self.probe(probed)?,
            socket: behind_the_gate(&on_the_node(&self.socket)),
        })
    }
}

/// Those that have a node, each after the node's name. `nodes` narrows them, and the first of these must have one.
async fn ready_pods(
    probed: &ProbedCluster,
    pods: &Objects,
    namespace: &str,
    plugin: &Plugin,
    nodes: Option<&[String]>,
) -> Result<Vec<(String, DriverPod)>> {
    let (mut found, mut unplaced) = (Vec::new(), None);
    for object in pods.list(&plugin.selector).await?.0 {
        let it = DriverPod::parse(&object, namespace)?;
        match it.pod.spec.node_name.clone() {
            _ if it.pod.metadata.deletion_timestamp.is_some() => {}
            None => unplaced = unplaced.or(Some(it)),
            Some(node) if nodes.is_some_and(|nodes| !nodes.contains(&node)) => {}
            Some(_) if !is_ready(&it.pod) => return Err(not_ready(probed, pods, &it).await),
            Some(node) => found.push((node, it)),
        }
    }
    let first = nodes.and_then(<[_]>::first);
    match unplaced {
        _ if (found.iter()).any(|(node, _)| first.is_none_or(|it| it == node)) => Ok(found),
        Some(pod) => Err(not_ready(probed, pods, &pod).await),
        None => Err(Error::unmet(
            format!(
                "no pod in namespace {namespace}{} has the labels {}",
                first.map(|it| format!(" on node {it}")).unwrap_or_default(),
                plugin.selector
            ),
            "check `pods` in the driver file against `kubectl get pods --show-labels -o wide`",
        )),
    }
}

fn is_ready(pod: &Pod) -> bool {
    pod.status.conditions.is_true("Ready")
}

async fn not_ready(probed: &ProbedCluster, pods: &Objects, found: &DriverPod) -> Error {
    probed.learn_secrets(found.secrets.clone()).await;
    let (name, status) = (&found.pod.metadata.name, &found.pod.status);
    let (mut why, mut log) = (Vec::new(), String::new());
    if let Some(it) = status.container_statuses.iter().find(|it| !it.ready) {
        why.push(it.name.as_str());
        if let Some(waiting) = &it.state.waiting {
            why.extend(waiting.reason.as_deref());
            why.extend(waiting.message.as_deref());
        }
        why.extend((it.state.terminated.as_ref()).and_then(|it| it.reason.as_deref()));
        log = pods.log(name, &it.name).await;
    } else {
        let conditions = status.conditions.0.iter();
        why.extend(conditions.filter_map(|it| it.message.as_deref()));
    }
    let what = format!("is not ready ({})", why.join(": "));
    let log = probed.secrets.excerpt(&log);
    Error::program(format!("the driver's pod {name}"), what, log)
}

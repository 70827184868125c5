//! Takes a node's power or its network away, and gives it back.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kube::api::Patch;
use serde_json::json;

use crate::cluster::kubelet_is_ready;
use crate::error::{Doing, Result};
use crate::history::{Event, Intent};
use crate::objects::{Metadata, NODES, Node, Object, set_taint};
use crate::probe::{Probe, Request, ip, unless_powered_off};
use crate::runner::trial::context::Context;
use crate::scenario::{NodeNumber, OUT_OF_SERVICE};
use crate::system::{lock, until};

const BOOT_TIME: Duration = Duration::from_secs(180);
/// Kubernetes looks this often for the pods of a node that is out of service.
const POD_COLLECTION: Duration = Duration::from_secs(20);

pub struct Nodes {
    cx: Arc<Context>,
    /// Held while a node's power changes, since a gate can take it at any moment.
    switching: tokio::sync::Mutex<()>,
    /// By the name of the gate.
    faults: Mutex<BTreeMap<String, Fault>>,
    /// What the Nodes had that a step has deleted.
    deleted: Mutex<BTreeMap<NodeNumber, Metadata>>,
    /// By pod: its node, and what the probe there does for it.
    pod_tasks: Mutex<BTreeMap<String, (String, Vec<Request>)>>,
}

enum Fault {
    Partition {
        node: NodeNumber,
        since: Instant,
        /// Each with the probe that has it. That of a node which has been rebooted has lost it.
        undo: Vec<(Probe, Vec<Request>)>,
    },
    OutOfService(NodeNumber),
}

impl Nodes {
    pub fn new(cx: &Arc<Context>) -> Self {
        let (switching, faults, deleted, pod_tasks) = Default::default();
        Self {
            cx: cx.clone(),
            switching,
            faults,
            deleted,
            pod_tasks,
        }
    }

    /// Also the node's next probe is told.
    pub fn tell_for_pod(&self, node: &str, uid: String, tasks: Vec<Request>) {
        let mut known = lock(&self.pod_tasks);
        if let Some(probe) = self.cx.env.probed.probes.iter().find(|it| it.node == node) {
            tasks.iter().for_each(|it| probe.tell(it.clone()));
            known.insert(uid, (node.to_owned(), tasks));
        }
    }

    pub fn is_cut_off(&self, node: NodeNumber) -> bool {
        let name = self.cx.node_name(node);
        self.cx.history.look(|it| it.desired.is_unreachable(name))
    }

    pub async fn power_off(&self, node: NodeNumber) -> Result {
        let (cx, env, _switching) = (&self.cx, &self.cx.env, self.switching.lock().await);
        let (name, probe, own) = (
            cx.node_name(node),
            env.probed.probe(node),
            env.probed.own_nodes()?,
        );
        if !probe.has_power() {
            return Ok(());
        }
        own.folder().note_power(node, false)?;
        env.storage.plugins.lose(node);
        env.gates.take_out(&env.probed, node).await?;
        let marks = cx.history.look(|world| world.marks_only_on(name));
        let stopped = probe.run([Request::LosePower { marks }]).await;
        // Only now, since all that its guests had reported must come first. Nothing else shows yet.
        cx.history.intend(Intent::PowerOff(name.to_owned()));
        cx.record_what_follows();
        probe.lose_power();
        env.health.depends_on(stopped.and(own.kill(node).await))
    }

    pub async fn power_on(&self, node: NodeNumber) -> Result {
        let _switching = self.switching.lock().await;
        match self.cx.env.probed.probe(node).has_power() {
            true => Ok(()),
            false => self.cx.env.health.depends_on(self.boot(node).await),
        }
    }

    async fn boot(&self, node: NodeNumber) -> Result {
        let (cx, env, probed) = (&self.cx, &self.cx.env, &self.cx.env.probed);
        let (name, probe, own) = (cx.node_name(node), probed.probe(node), probed.own_nodes()?);
        let boot_id = |it: Node| it.status.node_info.map(|it| it.boot_id);
        let earlier = cx.all(NODES).read(name).await?.and_then(boot_id);
        cx.history.intend(Intent::PowerOn(name.to_owned()));
        own.boot(node).await?;
        probe.replace(&env.router.open_probe(&probed.cluster, node, name).await?);
        let tasks = Vec::from_iter(
            lock(&self.pod_tasks)
                .values()
                .filter(|it| it.0 == name)
                .flat_map(|it| it.1.clone()),
        );
        probe.run(tasks).await?;
        probed.plan_removal(probe).await?;
        env.driver_resources.services.start_on(probed, node).await?;
        env.storage.plugins.start_on(probed, node).await?;
        own.start_kubelet(node, probe).await?;
        own.folder().note_power(node, true)?;
        for process in cx
            .plan
            .gated()
            .into_iter()
            .filter(|it| it.node == node && it.component.is_shared())
        {
            env.gate(process).await?;
        }
        if let Some(launch) = cx.launch.get() {
            cx.subject.start_on(node, launch).await?;
        }
        let is_back = || async {
            let found: Node = cx.all(NODES).need(name).await?;
            kubelet_is_ready(&found)?;
            let is_new = (boot_id(found) != earlier).then_some(());
            is_new
                .ok_or("its kubelet has not reported")
                .doing(format!("boot {name}"))
        };
        if !self.is_cut_off(node) {
            until(BOOT_TIME, is_back).await?;
        }
        self.regain(node).await
    }

    /// Once the last of a node's faults has ended.
    async fn regain(&self, node: NodeNumber) -> Result {
        let (cx, env, name) = (&self.cx, &self.cx.env, self.cx.node_name(node));
        if self.is_cut_off(node) {
            return Ok(());
        }
        let deleted = lock(&self.deleted).remove(&node);
        if let Some(Metadata { labels, .. }) = deleted {
            // kubelet registers it anew, with none but its own labels.
            let is_there = || async { cx.all(NODES).need::<Object>(name).await };
            until(BOOT_TIME, is_there).await?;
            (cx.all(NODES)
                .patch(name, Patch::Merge(&json!({"metadata": {"labels": labels}}))))
            .await?;
        }
        match cx
            .history
            .look(|it| it.desired.out_of_service.contains(name))
        {
            true => Ok(()),
            false => env
                .health
                .depends_on(env.storage.plugins.regain(&env.probed, node).await),
        }
    }

    pub async fn delete(&self, node: NodeNumber) -> Result {
        let (nodes, name) = (self.cx.all(NODES), self.cx.node_name(node));
        let found = nodes.read::<Object>(name).await?;
        lock(&self.deleted).extend(found.map(|it| (node, it.metadata)));
        nodes.delete(name, false).await
    }

    /// Packets are dropped in both directions, but only those of the API server. The storage stays in reach.
    pub async fn partition(&self, gate: &str, node: NodeNumber) -> Result {
        let (cx, probed, name) = (&self.cx, &self.cx.env.probed, self.cx.node_name(node));
        let (own, found) = (probed.own_nodes()?, cx.all(NODES).need::<Node>(name).await?);
        let addresses = found.status.addresses.into_iter().map(|it| it.address);
        let networks = addresses
            .filter(|it| it.parse::<Ipv4Addr>().is_ok())
            .chain(own.pod_network(node).or(found.spec.pod_cidr));
        let port = own.api_port();
        let replies =
            Vec::from_iter(networks.map(|it| format!("to {it} ipproto tcp sport {port}")));
        self.arm(gate, name);
        cx.history.intend(Intent::Partition(name.to_owned()));
        let mut undo = Vec::new();
        for (side, rules) in [
            (node, vec![format!("ipproto tcp dport {port}")]),
            (1, replies),
        ] {
            let all = |verb| {
                Vec::from_iter(
                    rules
                        .iter()
                        .map(|it| ip(&format!("rule {verb} {it} blackhole"))),
                )
            };
            let (probe, key) = (
                probed.probe(side).of_this_boot(),
                format!("partition of {name}"),
            );
            let plan = |requests| Request::Undo {
                key: key.clone(),
                requests,
            };
            let cut = Request::Sequence([vec![plan(all("delete"))], all("add")].concat());
            cx.env
                .health
                .depends_on(unless_powered_off(probe.run([cut]).await))?;
            undo.push((probe, [all("delete"), vec![plan(Vec::new())]].concat()));
        }
        let since = Instant::now();
        self.note(
            gate,
            Fault::Partition { node, since, undo },
            format!("{name} is cut off"),
        );
        Ok(())
    }

    /// The step's intents must be in the history.
    pub async fn taint(&self, gate: &str, node: NodeNumber) -> Result {
        let (cx, name) = (&self.cx, self.cx.node_name(node));
        self.arm(gate, name);
        cx.env.storage.plugins.lose(node);
        if self.is_cut_off(node) {
            // The controller manager would write this after its grace period, and collects no pod until then.
            let ready =
                json!({"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"});
            let patch = json!({"status": {"conditions": [ready]}});
            cx.all(NODES)
                .patch_status(name, Patch::Strategic(&patch))
                .await?;
            cx.allow_for_back_off(POD_COLLECTION);
        }
        set_taint(cx.env.client(), name, OUT_OF_SERVICE, Some("NoExecute")).await?;
        self.note(
            gate,
            Fault::OutOfService(node),
            format!("{name} is out of service"),
        );
        Ok(())
    }

    fn arm(&self, gate: &str, node: &str) {
        let (gate, node) = (gate.to_owned(), node.to_owned());
        self.cx.history.record(Event::NodeFault { gate, node });
    }

    fn note(&self, gate: &str, fault: Fault, what: String) {
        let gate = gate.to_owned();
        lock(&self.faults).insert(gate.clone(), fault);
        self.cx.history.record(Event::Hit { gate, what });
    }

    /// Those of partitions, or else those of taints.
    pub fn gates(&self, of_partitions: bool) -> Vec<String> {
        let faults = lock(&self.faults);
        let chosen = faults
            .iter()
            .filter(|it| matches!(it.1, Fault::Partition { .. }) == of_partitions);
        chosen.map(|it| it.0.clone()).collect()
    }

    pub async fn release(&self, gate: &str) -> Result {
        let (cx, fault) = (&self.cx, lock(&self.faults).remove(gate));
        match fault {
            None => Ok(()),
            Some(Fault::Partition { node, since, undo }) => {
                cx.history
                    .intend(Intent::Rejoin(cx.node_name(node).to_owned()));
                for (probe, requests) in undo {
                    cx.env.health.depends_on(unless_powered_off(
                        probe.run([Request::Sequence(requests)]).await,
                    ))?;
                }
                // TCP and kubelet's watches both try again after twice their last pause.
                cx.allow_for_back_off(2 * since.elapsed());
                self.regain(node).await
            }
            Some(Fault::OutOfService(node)) => {
                set_taint(cx.env.client(), cx.node_name(node), OUT_OF_SERVICE, None).await?;
                cx.history
                    .intend(Intent::InService(cx.node_name(node).to_owned()));
                self.regain(node).await
            }
        }
    }
}

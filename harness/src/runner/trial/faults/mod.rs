//! Injects a trial's faults, and lifts them again.

mod crashes;
mod drain;
mod gates;
mod nodes;
mod terminating;
mod timing;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use plugfest_agent::protocol::Damage;
use serde_json::Value;

pub use self::crashes::Crashes;
use self::drain::Drain;
use self::gates::Gates;
pub use self::gates::Hit;
use self::nodes::Nodes;
use self::timing::Timing;
use super::context::Context;
use super::current_step::{CurrentStep, Taken};
use super::snapshots::take_snapshots;
use crate::error::{Doing, Result};
use crate::history::{Event, Role, World};
use crate::objects::{NAMESPACES, NODES, Object};
use crate::probe::{Request, unless_powered_off};
use crate::runner::nodes::{plan_repair, plan_taint_removal, repair_nodes, reverse};
use crate::scenario::{Code, DamageKind, Disk, Gate, NodeNumber, OUT_OF_SERVICE, Point};
use crate::system::lock;

pub struct Faults {
    pub cx: Arc<Context>,
    pub gates: Arc<Gates>,
    pub crashes: Crashes,
    pub nodes: Arc<Nodes>,
    pub timing: Mutex<Timing>,
    /// Calls that a gate may interrupt pass one at a time, so that it has the next if it misses one.
    pub interruptible: tokio::sync::Mutex<()>,
    /// Each is released by a name, as a gate is.
    damages: Mutex<BTreeMap<String, NodeNumber>>,
    drains: Mutex<BTreeMap<String, Arc<Drain>>>,
    node_edits: AtomicUsize,
}

impl Faults {
    pub fn new(cx: &Arc<Context>) -> Self {
        let (gates, nodes) = (Arc::default(), Arc::new(Nodes::new(cx)));
        Self {
            cx: cx.clone(),
            crashes: Crashes::new(cx, &gates, &nodes),
            nodes,
            gates,
            timing: Mutex::default(),
            interruptible: Default::default(),
            damages: Mutex::default(),
            drains: Mutex::default(),
            node_edits: 0.into(),
        }
    }

    pub async fn arm(&self, gate: &Gate) -> Result {
        self.cx.history.record(Event::Armed(gate.clone()));
        let released = self.gates.arm(gate);
        match gate.point {
            Point::Terminating => terminating::delay(&self.cx, &self.gates, gate, released).await,
            _ => Ok(()),
        }
    }

    pub async fn damage(
        &self,
        step: &CurrentStep,
        gate: &str,
        vm: &str,
        disk: &Disk,
        harm: DamageKind,
    ) -> Taken {
        let cx = &self.cx;
        let launcher = cx.history.look(|world| {
            let vm = world.vm(vm)?;
            let launcher = world
                .pods
                .of(&vm.uid, Role::Launcher)
                .find(|it| it.node == vm.node && !it.has_ended());
            Some((launcher?.clone(), cx.node_number(&vm.node)?))
        });
        cx.history.record(Event::Damage {
            gate: gate.to_owned(),
            vm: vm.to_owned(),
            disk: disk.clone(),
            harm,
        });
        let node = launcher.as_ref().map_or(1, |it| it.1);
        lock(&self.damages).insert(gate.to_owned(), node);
        let (launcher, _) = launcher.ok_or_else(|| step.impossible("the VM has no launcher"))?;
        let damage = Damage {
            key: self.key(gate),
            record: cx.subject.record_of(node, &launcher.owner),
            pod: launcher.uid,
            disk: disk.name.clone(),
            harm,
        };
        // A disk that is not there cannot be damaged, so its gate has not fired.
        let probe = cx.env.probed.probe(node);
        let damaged = probe.run([Request::Damage(damage)]).await;
        damaged.map_err(|error| step.impossible(&error.explain()))?;
        // After it, all that the guest did before the damage is in the history.
        take_snapshots(cx).await?;
        let (gate, what) = (gate.to_owned(), format!("disk {} of VM {vm}", disk.name));
        cx.history.record(Event::Hit { gate, what });
        Ok(())
    }

    pub async fn drain(&self, step: &CurrentStep, name: &str, node: NodeNumber) -> Taken {
        let (cx, node) = (&self.cx, self.cx.node_name(node).to_owned());
        let (gate, what) = (name.to_owned(), format!("{node} is cordoned"));
        self.plan_node_repair(&node, &drain::cordon(true)).await?;
        cx.history.record(Event::Drain {
            gate: gate.clone(),
            node: node.clone(),
        });
        let drain = Drain::begin(cx, &node).await?;
        lock(&self.drains).insert(gate.clone(), drain);
        cx.history.record(Event::Hit { gate, what });
        let expected = format!("{node} to be drained");
        match step.wait {
            true => {
                step.wait_for(&expected, None, move |it: &World| {
                    drain::is_empty(it, &node)
                })
                .await
            }
            false => Ok(()),
        }
    }

    pub async fn take_out_of_service(
        &self,
        step: &CurrentStep,
        gate: &str,
        node: NodeNumber,
    ) -> Result {
        let (cx, name) = (&self.cx, self.cx.node_name(node));
        // Only for a run that is killed. Kubernetes changes the other taints meanwhile.
        let number = self.node_edits.fetch_add(1, Ordering::Relaxed);
        plan_taint_removal(cx.env.client(), &cx.namespace, number, name, OUT_OF_SERVICE).await?;
        step.intend(&[]);
        self.nodes.taint(gate, node).await
    }

    fn key(&self, gate: &str) -> String {
        format!("{}/{gate}", self.cx.namespace)
    }

    pub async fn release(&self, name: &str, answer: Option<Code>) -> Result {
        let gate = name.to_owned();
        self.cx.history.record(Event::Released { gate });
        self.gates.release(name, answer);
        self.nodes.release(name).await?;
        let drain = lock(&self.drains).remove(name);
        if let Some(drain) = drain {
            return drain.end().await;
        }
        let Some(node) = lock(&self.damages).remove(name) else {
            return Ok(());
        };
        let probe = self.cx.env.probed.probe(node);
        unless_powered_off(probe.run([Request::UndoDamage(self.key(name))]).await).map(drop)
    }

    /// For a patch that is about to be made.
    pub async fn plan_node_repair(&self, name: &str, patch: &Value) -> Result {
        let undo = reverse(patch, &self.cx.all(NODES).need(name).await?);
        let number = self.node_edits.fetch_add(1, Ordering::Relaxed);
        let (client, namespace) = (self.cx.env.client(), &self.cx.namespace);
        plan_repair(client, namespace, number, name, &undo).await
    }

    /// Releases every gate, restarts what is down, and puts edited Nodes back.
    pub async fn lift(&self) -> Result {
        let (cx, mut gates) = (&self.cx, self.gates.names());
        gates.extend(lock(&self.damages).keys().cloned());
        gates.extend(self.nodes.gates(true));
        for gate in gates {
            self.release(&gate, None).await?;
        }
        let crashed = tokio::time::timeout(cx.timeout(None), self.gates.await_crashes()).await;
        crashed.doing("get the answer that a crash was to follow")?;
        self.crashes.restart_all().await?;
        // These need the API server.
        let drains = Vec::from_iter(lock(&self.drains).keys().cloned());
        for gate in drains.into_iter().chain(self.nodes.gates(false)) {
            self.release(&gate, None).await?;
        }
        // A trial that was cut short may not have made it.
        match cx.all(NAMESPACES).read::<Object>(&cx.namespace).await? {
            Some(namespace) => repair_nodes(cx.env.client(), namespace.metadata).await,
            None => Ok(()),
        }
    }
}

//! Kills components, and starts them again.
//!
//! A restart waits until the component is back at work. A trial that ended sooner would pass
//! without having seen what that component does when it starts.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;

use super::gates::Gates;
use super::nodes::Nodes;
use crate::cluster::{ProcessControl, api_is_ready};
use crate::error::{Doing, Result};
use crate::history::Intent;
use crate::objects::{Kind, LEASES, Lease, NODES, Reconciled};
use crate::probe::{Request, unless_powered_off};
use crate::runner::trial::context::Context;
use crate::scenario::{Component, Process};
use crate::system::{lock, until};

const START_TIME: Duration = Duration::from_secs(180);
const REPLICATION_CONTROLLERS: Kind = Kind("v1", "replicationcontrollers");
const TOUCH: &str = "plugfest.test/touched";

pub struct Crashes {
    cx: Arc<Context>,
    gates: Arc<Gates>,
    nodes: Arc<Nodes>,
    down: Mutex<BTreeSet<Process>>,
    ever_down: Mutex<BTreeSet<Process>>,
}

impl Crashes {
    pub fn new(cx: &Arc<Context>, gates: &Arc<Gates>, nodes: &Arc<Nodes>) -> Self {
        Self {
            cx: cx.clone(),
            gates: gates.clone(),
            nodes: nodes.clone(),
            down: Mutex::default(),
            ever_down: Mutex::default(),
        }
    }

    pub fn is_down(&self, process: Process) -> bool {
        lock(&self.down).contains(&process)
    }

    pub fn has_crashed_the_api_server(&self) -> bool {
        lock(&self.ever_down).contains(&Process::API_SERVER)
    }

    pub async fn crash(&self, process: Process) -> Result {
        if process.component == Component::Node {
            lock(&self.down).insert(process);
            return self.nodes.power_off(process.node).await;
        }
        self.cx.history.intend(Intent::Crash(process));
        unless_powered_off(self.kill(process).await).map(drop)
    }

    pub async fn restart(&self, process: Process) -> Result {
        if process.component == Component::Node {
            return self.reboot(process).await;
        }
        self.cx.history.intend(Intent::Restart(process));
        unless_powered_off(self.restart_process(process).await).map(drop)
    }

    /// All that a step has crashed on it comes back with it.
    async fn reboot(&self, node: Process) -> Result {
        self.crash(node).await?;
        self.nodes.power_on(node.node).await?;
        for it in lock(&self.down)
            .extract_if(.., |it| it.is_part_of(node))
            .filter(|it| *it != node)
        {
            self.cx.history.intend(Intent::Restart(it));
        }
        Ok(())
    }

    async fn restart_process(&self, process: Process) -> Result {
        self.kill(process).await?;
        if process.component.is_storage() || process.component.is_a_sidecar() {
            return self.revive_storage(process).await;
        }
        if !self.can_work(process) {
            return self.start_again(process).await;
        }
        let before = self.sign_of_life(process).await?;
        self.start_again(process).await?;
        self.await_return(process, before).await
    }

    /// The API server first, then the nodes, kubelet and the backends, since the others may need them to start.
    pub async fn restart_all(&self) -> Result {
        let first = [
            Component::ApiServer,
            Component::Node,
            Component::Kubelet,
            Component::Backend,
        ];
        let mut down = Vec::from_iter(lock(&self.down).clone());
        down.sort_by_key(|it| first.map(|first| it.component != first));
        for process in down.into_iter().filter(|it| self.is_down(*it)) {
            self.restart(process).await?;
        }
        Ok(())
    }

    /// For a restart that is no fault, and has been made already.
    pub async fn await_restart(&self, process: Process) -> Result {
        let before = self.sign_of_life(process).await?;
        self.await_return(process, before).await
    }

    /// virt-controller ends when it cannot renew its lease, and counts on kubelet to start it again.
    /// That is done here if a step took the API server away.
    pub fn restart_after_a_lost_lease(&self, name: String) {
        match self.cx.subject.process_named(&name) {
            Some(process) if self.is_down(process) => {}
            Some(process) if self.has_crashed_the_api_server() => {
                self.cx.history.intend(Intent::Restart(process));
                (self.cx.env.probed.probe(process.node)).tell(Request::Start(name));
            }
            _ => {
                let reason = "virt-controller could not renew its lease in time: use fewer --jobs";
                self.cx.history.mark_broken(reason)
            }
        }
    }

    async fn kill(&self, process: Process) -> Result {
        lock(&self.ever_down).insert(process);
        if !lock(&self.down).insert(process) {
            return Ok(());
        }
        let env = &self.cx.env;
        match process.component {
            Component::Backend => env.driver_resources.backends.kill().await,
            it if it.is_storage() || it.is_a_sidecar() => {
                env.storage.plugins.kill(&env.probed, process).await
            }
            it if !it.is_shared() => env.depends_on_subject(self.cx.subject.kill(process).await),
            _ => {
                let control = self.control_of(process)?;
                let requests = [vec![undo(process, control.start)], control.kill];
                env.probed.probe(control.node).run(requests.concat()).await
            }
        }
    }

    async fn start_again(&self, process: Process) -> Result {
        lock(&self.down).remove(&process);
        if !process.component.is_shared() {
            return self.cx.subject.start_again(process).await;
        }
        let control = self.control_of(process)?;
        let requests = [control.start, vec![undo(process, Vec::new())]].concat();
        self.cx.env.probed.probe(control.node).run(requests).await
    }

    fn control_of(&self, process: Process) -> Result<ProcessControl> {
        let control = self.cx.env.probed.cluster.process_control(process);
        (control.ok_or("this cluster does not allow it")).doing(format!("crash {process}"))
    }

    /// It counts as down until it answers, so that no call meets it half started.
    async fn revive_storage(&self, process: Process) -> Result {
        let (env, began) = (&self.cx.env, Instant::now());
        let revived = match process.component {
            Component::Backend => env.driver_resources.backends.revive().await,
            _ => env.storage.plugins.revive(&env.probed, process).await,
        };
        self.cx.allow_for_back_off(began.elapsed());
        lock(&self.down).remove(&process);
        env.health.depends_on(unless_powered_off(revived)).map(drop)
    }

    /// It is not kept from starting by another of the scenario's faults.
    fn can_work(&self, process: Process) -> bool {
        let subject = &self.cx.env.implementation.capabilities;
        let is_a_pod = subject.is_shared && !process.component.is_shared();
        let is_needed = |other: &Process| match other.component {
            Component::ApiServer => *other != process,
            Component::Kubelet => is_a_pod,
            _ => false,
        };
        !self.nodes.is_cut_off(process.node)
            && !self.gates.are_in_the_way_of(process)
            && !lock(&self.down).iter().any(is_needed)
    }

    /// Something that the component changes once it is at work.
    async fn sign_of_life(&self, process: Process) -> Result<Option<String>> {
        let cx = &self.cx;
        match process.component {
            Component::Controller | Component::Mounter => {
                (cx.history.look(|it| cx.subject.sign_of_life(process, it))).await
            }
            Component::Kubelet => {
                let leases = LEASES.within(cx.env.client(), "kube-node-lease");
                let lease = leases.read::<Lease>(cx.node_name(process.node)).await?;
                Ok(lease.and_then(|it| it.spec.renew_time))
            }
            _ => Ok(None),
        }
    }

    async fn await_return(&self, process: Process, before: Option<String>) -> Result {
        let (cx, env) = (&self.cx, &self.cx.env);
        let has_changed = || async { Ok(self.sign_of_life(process).await? != before) };
        let await_change = |time| await_work(process, time, has_changed);
        env.health.depends_on(match process.component {
            Component::Controller | Component::Mounter => {
                return env.depends_on_subject(await_change(cx.subject.restart_time()).await);
            }
            Component::Kubelet => await_change(START_TIME).await,
            Component::ApiServer => until(START_TIME, || api_is_ready(env.client())).await,
            Component::ControllerManager => await_controller_manager(cx, process).await,
            // All that it can do is bind pods, which the steps wait for.
            Component::Scheduler => Ok(()),
            // Their restarts have waited already, or there is nothing to go by.
            Component::CsiController
            | Component::CsiNode
            | Component::Backend
            | Component::Node => Ok(()),
            Component::Provisioner | Component::Attacher | Component::Resizer => Ok(()),
        })
    }
}

/// If the run is killed, the probe brings the cluster's own components back.
fn undo(process: Process, requests: Vec<Request>) -> Request {
    let key = format!("crash {process}");
    Request::Undo { key, requests }
}

async fn await_work<F: Future<Output = Result<bool>>>(
    process: Process,
    time: Duration,
    works: impl Fn() -> F,
) -> Result {
    let is_back = || async {
        let late = format!("it was not back at work after {time:?}");
        (works().await?.then_some(()).ok_or(late)).doing(format!("restart {process}"))
    };
    until(time, is_back).await
}

async fn await_controller_manager(cx: &Arc<Context>, process: Process) -> Result {
    // One that wants no pods does nothing, but is marked as seen.
    let canaries = cx.objects(REPLICATION_CONTROLLERS);
    let name = format!("canary-{}", cx.history.now());
    let template = json!({"metadata": {"labels": {"canary": name}}, "spec": {"containers": [{"name": "none", "image": "none"}]}});
    let canary = json!({"metadata": {"name": name}, "spec": {"replicas": 0, "template": template}});
    canaries.create(&canary).await?;
    let is_seen = || async {
        let canary: Reconciled = canaries.need(&name).await?;
        Ok(canary.status.observed_generation.is_some())
    };
    await_work(process, START_TIME, is_seen).await?;
    cx.spawn(touch_nodes(cx.clone()));
    Ok(())
}

/// A new controller manager takes each volume for mounted until its Node next changes. Nothing
/// says when the controller for that has started, so the Nodes are touched for a while.
async fn touch_nodes(cx: Arc<Context>) -> Result {
    for _ in 0..10 {
        for node in 1..=cx.plan.nodes {
            let (nodes, node) = (cx.all(NODES), cx.node_name(node).to_owned());
            // A task of its own, so that the end of the trial cannot leave the annotation there.
            let touched = tokio::spawn(async move {
                for value in [Some("now".to_owned()), None] {
                    // A later step may have killed the API server.
                    let _ = nodes.annotate(&node, TOUCH, value).await;
                }
            });
            let _ = touched.await;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}

//! Killing components, and starting them again.
//!
//! A restart waits until the component is back at work. A trial that ended sooner would pass
//! without having seen what that component does when it starts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::api::Patch;
use serde_json::{Value, json};

use crate::cluster::{ProcessControl, api_is_ready};
use crate::error::{Error, Result};
use crate::history::{Event, Intent};
use crate::objects::{Kind, LEASES, NODES, text};
use crate::probe::Request;
use crate::runner::trial::Trial;
use crate::scenario::{Component, Point, Process};
use crate::subject::{Implementation, Kubevirt, virt_controller};
use crate::system::{lock, until};

const START_TIME: Duration = Duration::from_secs(180);
const REPLICATION_CONTROLLERS: Kind = Kind("v1", "replicationcontrollers");
const TOUCH: &str = "plugfest.test/touched";

impl Trial {
    fn need_switch(&self, process: Process) -> Result<ProcessControl> {
        self.process_control(process)
            .ok_or_else(|| Error::Reported(format!("{process} cannot be crashed here")))
    }

    /// The installed KubeVirt, if this is one of its programs.
    fn installation_of(&self, process: Process) -> Option<&Kubevirt> {
        (self.env.implementation.installed()).filter(|_| !process.component.is_shared())
    }

    pub(in crate::runner) fn has_crashed_the_api_server(&self) -> bool {
        lock(&self.faults.state)
            .ever_down
            .contains(&Process::API_SERVER)
    }

    pub(in crate::runner) async fn crash(&self, process: Process) -> Result {
        self.record(Event::Intent(Intent::Crash(process)));
        self.kill(process).await
    }

    async fn kill(&self, process: Process) -> Result {
        lock(&self.faults.state).ever_down.insert(process);
        if !lock(&self.faults.state).down.insert(process) {
            return Ok(());
        }
        let env = &self.env;
        match process.component {
            Component::Backend => env.driver_resources.backends.kill().await,
            it if it.is_storage() => env.storage.plugins.kill(&env.probed, process).await,
            _ if let Some(kubevirt) = self.installation_of(process) => {
                // It may have frozen some of the replicas, which only the end of the run thaws.
                let ends = (kubevirt.freeze(&env.probed, process).await)
                    .inspect_err(|error| env.router.mark_broken(error.explain()))?;
                lock(&self.faults.state).frozen.insert(process, ends);
                Ok(())
            }
            _ => {
                let process_control = self.need_switch(process)?;
                let undo = self.undo_for(process, process_control.start);
                let requests = undo.into_iter().chain(process_control.kill);
                env.probed.probe(process_control.node).run(requests).await
            }
        }
    }

    /// It counts as down until it answers, so that no call meets it half started.
    async fn revive_storage(&self, process: Process) -> Result {
        let (env, began) = (&self.env, Instant::now());
        let revived = match process.component {
            Component::Backend => env.driver_resources.backends.revive().await,
            _ => env.storage.plugins.revive(&env.probed, process).await,
        };
        let mut state = lock(&self.faults.state);
        state.down.remove(&process);
        state.slowest_revival = state
            .slowest_revival
            .max(Duration::from_secs(began.elapsed().as_secs()));
        drop(state);
        revived.inspect_err(|error| env.router.mark_broken(error.explain()))
    }

    /// If the run is killed, the probe brings the cluster's own components back.
    fn undo_for(&self, process: Process, requests: Vec<Request>) -> Option<Request> {
        self.env
            .probed
            .cluster
            .process_control(process)
            .map(|_| Request::Undo {
                key: format!("crash {process}"),
                requests,
            })
    }

    pub(in crate::runner) async fn restart(self: &Arc<Self>, process: Process) -> Result {
        self.record(Event::Intent(Intent::Restart(process)));
        self.kill(process).await?;
        if process.component.is_storage() {
            return self.revive_storage(process).await;
        }
        let can_work = self.can_work(process);
        let before = if can_work {
            self.sign_of_life(process).await?
        } else {
            Value::Null
        };
        lock(&self.faults.state).down.remove(&process);
        self.start_again(process).await?;
        if can_work {
            self.await_return(process, &before).await
        } else {
            Ok(())
        }
    }

    async fn start_again(&self, process: Process) -> Result {
        let frozen = lock(&self.faults.state).frozen.remove(&process);
        if let Some(ends) = frozen {
            for (probe, end) in ends {
                probe.run([end]).await?;
            }
            return Ok(());
        }
        let process_control = self.need_switch(process)?;
        let requests =
            (process_control.start.into_iter()).chain(self.undo_for(process, Vec::new()));
        self.env
            .probed
            .probe(process_control.node)
            .run(requests)
            .await
    }

    /// virt-controller ends when it cannot renew its lease, and counts on kubelet to start it again.
    /// That is done here if a step took the API server away.
    pub(in crate::runner) fn mourn_the_lease(&self, name: String) {
        match self.process_named(&name) {
            Some(process) if self.faults.is_down(process) => {}
            Some(process) if self.has_crashed_the_api_server() => {
                self.record(Event::Intent(Intent::Restart(process)));
                (self.env.probed.probe(process.node)).tell(Request::Start(name));
            }
            _ => self.record(Event::Broken {
                reason: "virt-controller could not renew its lease in time: use fewer --jobs"
                    .to_owned(),
            }),
        }
    }

    /// The API server first, then kubelet and the backends, since the others may need them to start.
    pub(super) async fn restart_all(self: &Arc<Self>) -> Result {
        let mut down: Vec<_> = lock(&self.faults.state).down.iter().copied().collect();
        down.sort_by_key(|it| {
            [Component::ApiServer, Component::Kubelet, Component::Backend]
                .map(|first| it.component != first)
        });
        for process in down {
            self.restart(process).await?;
        }
        Ok(())
    }

    pub(in crate::runner) async fn put_gate_before(self: &Arc<Self>, process: Process) -> Result {
        if !self.env.gate(process).await? {
            return Ok(());
        }
        let before = self.sign_of_life(process).await?;
        self.await_return(process, &before).await
    }

    /// It is not kept from starting by another of the scenario's faults.
    fn can_work(&self, process: Process) -> bool {
        let state = lock(&self.faults.state);
        let is_gated = state
            .rules
            .in_the_way()
            .any(|gate| matches!(gate.point, Point::Api { from, .. } if from == process));
        let lacks_api = process != Process::API_SERVER && state.down.contains(&Process::API_SERVER);
        let mut down = state.down.iter().map(|it| it.component);
        let lacks_kubelet =
            self.installation_of(process).is_some() && down.any(|it| it == Component::Kubelet);
        !is_gated && !lacks_api && !lacks_kubelet
    }

    /// Something that the component changes once it is at work.
    async fn sign_of_life(&self, process: Process) -> Result<Value> {
        let probed = &self.env.probed;
        Ok(match process.component {
            _ if let Some(kubevirt) = self.installation_of(process) => {
                kubevirt.sign_of_life(probed, process).await?
            }
            Component::Controller
                if let Implementation::VirtController(_) = *self.env.implementation =>
            {
                json!(self.recorder.look(virt_controller::times_ready))
            }
            Component::Controller | Component::Mounter => {
                json!(self.subject.times_ready(probed, process).await?)
            }
            Component::Kubelet => {
                let lease = LEASES
                    .within(&probed.run.client, "kube-node-lease")
                    .get(self.node_name(process.node))
                    .await?;
                json!(text(&lease.unwrap_or_default(), "/spec/renewTime"))
            }
            _ => Value::Null,
        })
    }

    /// Without a shared component, every later trial would fail through no fault of the subject's.
    async fn await_return(self: &Arc<Self>, process: Process, before: &Value) -> Result {
        let returned = self.await_work(process, before).await;
        let is_shared = process.component.is_shared() || self.installation_of(process).is_some();
        if let (Err(error), true) = (&returned, is_shared) {
            self.env.router.mark_broken(error.explain());
        }
        returned
    }

    async fn await_work(self: &Arc<Self>, process: Process, before: &Value) -> Result {
        let probed = &self.env.probed;
        let time = (self.installation_of(process)).map_or(START_TIME, |_| Kubevirt::RESTART_TIME);
        let not_back = || Error::Reported(format!("{process} was not back at work after {time:?}"));
        match process.component {
            Component::ApiServer => until(START_TIME, || api_is_ready(&probed.run.client)).await,
            Component::CsiController | Component::CsiNode | Component::Backend => Ok(()),
            // All that it can do is bind pods, which the steps wait for.
            Component::Scheduler => Ok(()),
            Component::ControllerManager => {
                // One that wants no pods does nothing, but is marked as seen.
                let (canaries, name) = (
                    self.objects(REPLICATION_CONTROLLERS),
                    format!("canary-{}", self.recorder.now()),
                );
                let template = json!({"metadata": {"labels": {"canary": name}}, "spec": {"containers": [{"name": "none", "image": "none"}]}});
                canaries.create(&json!({"metadata": {"name": name}, "spec": {"replicas": 0, "template": template}})).await?;
                let is_seen = |canary: Option<Value>| {
                    canary.is_some_and(|it| it["status"]["observedGeneration"].is_number())
                };
                until(START_TIME, || async {
                    is_seen(canaries.get(&name).await?)
                        .then_some(())
                        .ok_or_else(not_back)
                })
                .await?;
                self.spawn(self.clone().touch_nodes());
                Ok(())
            }
            Component::Controller | Component::Mounter | Component::Kubelet => {
                let has_changed = || async {
                    (self.sign_of_life(process).await? != *before)
                        .then_some(())
                        .ok_or_else(not_back)
                };
                until(time, has_changed).await
            }
        }
    }

    /// A new controller manager takes each volume for mounted until its Node next changes. Nothing
    /// says when the controller for that has started, so the Nodes are touched for a while.
    async fn touch_nodes(self: Arc<Self>) -> Result {
        let nodes = NODES.all(&self.env.probed.run.client);
        for _ in 0..10 {
            for node in 1..=self.plan.nodes {
                let (nodes, node) = (nodes.clone(), self.node_name(node).to_owned());
                // A task of its own, so that the end of the trial cannot leave the annotation there.
                let touched = tokio::spawn(async move {
                    for value in [json!("now"), Value::Null] {
                        // A later step may have killed the API server.
                        let _ = nodes
                            .patch(
                                &node,
                                Patch::Merge(&json!({"metadata": {"annotations": {TOUCH: value}}})),
                            )
                            .await;
                    }
                });
                let _ = touched.await;
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        Ok(())
    }
}

//! A subject whose controller and mounters are one trial's own, as processes of its probes.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::{ready, try_join_all};
use plugfest_reference::READY_LINE;
use tokio::sync::OnceCell;

use super::defect::Defect;
use super::interface::{CONTROLLER, Launch, SignOfLife, Subject, processes_on};
use super::kinds::{
    self, Definer, KUBEVIRT_KINDS, REFERENCE_KINDS, REFERENCE_ROLE, VIRT_CONTROLLER_ROLE,
};
use super::reference;
use super::specs::VmApi;
use super::stand_in::StandIn;
use super::virt_api::VirtApi;
use super::virt_controller::{self, VirtController};
use crate::error::Result;

use crate::history::{Role, World};
use crate::objects::{CLUSTER_BINDINGS, Objects, Pod};
use crate::probe::{Probe, Request};
use crate::probed_cluster::ProbedCluster;
use crate::scenario::{Component, NodeNumber, Plan, Process};

pub enum Controller {
    /// It is installed once a trial needs it.
    Reference(OnceCell<()>),
    Kubevirt(VirtController),
}

pub struct Processes {
    pub controller: Arc<Controller>,
    pub probed: Arc<ProbedCluster>,
    pub namespace: String,
    pub processes: Vec<Process>,
}

impl Processes {
    /// Of the process, and of its API gate.
    fn name_of(&self, process: Process) -> String {
        format!("{}-{process}", self.namespace)
    }

    fn probe_of(&self, process: Process) -> &Probe {
        self.probed.probe(process.node)
    }

    async fn order(&self, request: fn(String) -> Request, process: Process) -> Result {
        let request = request(self.name_of(process));
        self.probe_of(process).run([request]).await
    }

    async fn start_one(&self, process: Process, launch: &Launch) -> Result {
        let (probed, namespace, name) = (&self.probed, &self.namespace, self.name_of(process));
        let mounter = reference::mounter(probed, namespace, &self.probe_of(process).node, &name);
        let mut program = match (&*self.controller, process) {
            (Controller::Kubevirt(it), CONTROLLER) => {
                it.prepare(probed, namespace, launch.is_declarative).await?
            }
            (Controller::Kubevirt(_), _) => virt_controller::adapt(mounter),
            (_, CONTROLLER) => reference::controller(probed, namespace, launch),
            _ => mounter,
        };
        if let Some(defect @ Defect::Reference(_)) = launch.defect {
            program.argv.push(format!("--defect={defect}"));
        }
        let is_gated = launch.gated.contains(&process);
        (program.start(probed, namespace, (process, &name), is_gated)).await
    }
}

#[async_trait]
impl Subject for Processes {
    fn api(&self) -> VmApi {
        match *self.controller {
            Controller::Reference(_) => VmApi::Reference,
            Controller::Kubevirt(_) => VmApi::VirtController,
        }
    }

    fn vms(&self) -> Objects {
        (self.api().kinds().instances).within(&self.probed.run.client, &self.namespace)
    }

    async fn start(&self, launch: &Launch) -> Result {
        if let (Controller::Reference(once), [_, ..]) = (&*self.controller, &*self.processes) {
            (once.get_or_try_init(|| reference::install(&self.probed.run))).await?;
        }
        let starts = self.processes.iter().map(|it| self.start_one(*it, launch));
        try_join_all(starts).await.map(drop)
    }

    async fn start_on(&self, node: NodeNumber, launch: &Launch) -> Result {
        let here = self.processes.iter().filter(|it| it.node == node);
        try_join_all(here.map(|it| self.start_one(*it, launch)))
            .await
            .map(drop)
    }

    async fn stop(&self) -> Result {
        for process in &self.processes {
            self.order(Request::Forget, *process).await?;
        }
        let binding = match *self.controller {
            Controller::Reference(_) => format!("{}-{REFERENCE_ROLE}", self.namespace),
            Controller::Kubevirt(_) => format!("{}-{VIRT_CONTROLLER_ROLE}", self.namespace),
        };
        let bindings = CLUSTER_BINDINGS.all(&self.probed.run.client);
        bindings.delete(&binding, false).await
    }

    fn virt_api(&self) -> Box<dyn VirtApi + '_> {
        Box::new(StandIn {
            api: self.api(),
            client: &self.probed.run.client,
            namespace: &self.namespace,
        })
    }

    async fn kill(&self, process: Process) -> Result {
        self.order(Request::Kill, process).await
    }

    async fn start_again(&self, process: Process) -> Result {
        self.order(Request::Start, process).await
    }

    fn restart_time(&self) -> Duration {
        Duration::from_secs(180)
    }

    /// How often it has got as far as acting on what it sees.
    fn sign_of_life(&self, process: Process, world: &World) -> SignOfLife<'_> {
        if let (Controller::Kubevirt(_), CONTROLLER) = (&*self.controller, process) {
            let times = virt_controller::times_ready(world);
            return Box::pin(ready(Ok(Some(times.to_string()))));
        }
        Box::pin(async move {
            let times = self.log(process).await?.matches(READY_LINE).count();
            Ok(Some(times.to_string()))
        })
    }

    fn process_named(&self, name: &str) -> Option<Process> {
        (self.processes.iter().copied()).find(|it| self.name_of(*it) == name)
    }

    fn record_of(&self, node: NodeNumber, vm: &str) -> PathBuf {
        let component = Component::Mounter;
        let folder = self.name_of(Process { component, node });
        (self.probed.scratch()).join(format!("{folder}/{vm}.json"))
    }

    fn pod_tasks(&self, pod: &Pod, role: Role, _: &Plan, _: &World) -> Vec<Request> {
        let follow = Request::Follow(pod.metadata.uid.clone());
        Vec::from_iter((role == Role::Launcher).then_some(follow))
    }

    async fn log(&self, process: Process) -> Result<String> {
        let request = Request::Log(self.name_of(process));
        self.probe_of(process).ask(request).await
    }
}

/// Deletes the VMs that a killed run left in a namespace. What must undo their mounts runs again.
pub async fn delete_abandoned_vms(probed: &Arc<ProbedCluster>, namespace: &str) -> Result {
    for kinds in [REFERENCE_KINDS, KUBEVIRT_KINDS] {
        let mut left = Vec::new();
        for objects in kinds
            .of_vms()
            .map(|it| it.within(&probed.run.client, namespace))
        {
            // The kind is not there if no trial had such a VM.
            let names = objects.names("").await.unwrap_or_default();
            left.extend(names.into_iter().map(|it| (objects.clone(), it)));
        }
        if left.is_empty() {
            continue;
        }
        let subject = |controller| Processes {
            controller: Arc::new(controller),
            probed: probed.clone(),
            namespace: namespace.to_owned(),
            processes: processes_on(probed.probes.len()),
        };
        if kinds == REFERENCE_KINDS {
            let reference = subject(Controller::Reference(OnceCell::new()));
            reference.start(&Launch::default()).await?;
        } else if kinds::definer_of(&probed.run, kinds.instances).await? == Definer::Plugfest {
            let mut mounters = subject(Controller::Kubevirt(Default::default()));
            mounters.processes.retain(|it| *it != CONTROLLER);
            mounters.start(&Launch::default()).await?;
            for (objects, name) in &left {
                objects.remove_finalizers(name).await?;
            }
        }
        for (objects, name) in left {
            objects.delete(&name, false).await?;
        }
    }
    Ok(())
}

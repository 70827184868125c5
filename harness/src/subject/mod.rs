//! The hotplug implementation under test. Each trial has a controller and mounters of its own, so
//! that crashing them disturbs no other. Only an installed KubeVirt is shared.

mod choice;
mod defect;
mod installed;
mod kinds;
mod reference;
mod specs;
mod summaries;
pub mod virt_controller;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::try_join_all;
use kube::api::Patch;
use plugfest_reference::READY_LINE;
use tokio::sync::OnceCell;

pub use self::choice::{Choice, Options};
pub use self::defect::{Defect, DefectParser};
pub use self::installed::Kubevirt;
use self::kinds::Definer;
pub use self::kinds::undefine;
pub use self::specs::{Blueprint, Edit, Volume};
pub use self::summaries::{summarise_pod, summarise_vm};
use self::virt_controller::VirtController;
use crate::cluster::ProcessControl;
use crate::error::{Doing, Result};
use crate::gate::Confinement;
use crate::objects::{CLUSTER_BINDINGS, Grant, Kind, Objects, name_of, version_of};
use crate::probe::{Request, on_the_node};
use crate::probed_cluster::ProbedCluster;
use crate::scenario::{Component, NodeNumber, Process};

const KUBEVIRT_VMS: Kind = Kind("kubevirt.io/v1", reference::VMS.1);
const KUBEVIRTS: Kind = Kind(KUBEVIRT_VMS.0, "kubevirts");
/// Every kind of VM that a run may have made.
pub const VM_KINDS: [Kind; 2] = [reference::VMS, KUBEVIRT_VMS];
const CONTROLLER: Process = Process {
    component: Component::Controller,
    node: 1,
};

/// What all of a cluster's trials share.
pub enum Implementation {
    /// It is installed once a trial needs it.
    Reference(OnceCell<()>),
    VirtController(VirtController),
    Installed(Kubevirt),
}

impl Implementation {
    /// Fails unless it is fit to be judged. `namespace` is the run's own.
    pub async fn open(
        choice: &Choice,
        probed: &ProbedCluster,
        namespace: &str,
        scale: f64,
    ) -> Result<Self> {
        Ok(match choice {
            Choice::Reference => Self::Reference(OnceCell::new()),
            Choice::VirtController(file) => {
                Self::VirtController(VirtController::install(probed, file, namespace, scale).await?)
            }
            Choice::Installed => Self::Installed(Kubevirt::find(probed, namespace).await?),
        })
    }

    pub fn vms(&self) -> Kind {
        match self {
            Self::Reference(_) => reference::VMS,
            Self::VirtController(_) | Self::Installed(_) => KUBEVIRT_VMS,
        }
    }

    pub fn installed(&self) -> Option<&Kubevirt> {
        match self {
            Self::Installed(kubevirt) => Some(kubevirt),
            _ => None,
        }
    }
}

/// One trial's controller and mounters.
pub struct Subject {
    implementation: Arc<Implementation>,
    namespace: String,
    processes: Vec<Process>,
    pub vms: Objects,
    /// Only the harness writes a VM's spec, and it does so one change at a time.
    editing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
pub struct Launch<'a> {
    /// The processes whose calls go through an API gate.
    pub gated: BTreeSet<Process>,
    pub state_class: Option<&'a str>,
    pub defect: Option<Defect>,
}

/// How to run a controller or a mounter.
struct Program {
    argv: Vec<String>,
    grants: &'static [Grant],
    /// For one that would serve the whole cluster. It always has a gate.
    confinement: Option<Confinement>,
}

impl Program {
    /// `name` is that of the process and of its gate.
    async fn start(
        self,
        probed: &ProbedCluster,
        namespace: &str,
        (process, name): (Process, &str),
        is_gated: bool,
    ) -> Result {
        let account = process.component.to_string();
        let token = (probed.run.create_account(namespace, &account, self.grants)).await?;
        let mut api = probed.cluster.facts().api.clone();
        if is_gated || self.confinement.is_some() {
            let gate = Request::ApiGate {
                name: name.to_owned(),
                upstream: api,
                confinement: self.confinement,
            };
            api = probed.probe(process.node).ask(gate).await?;
        }
        let kubeconfig = Some(api.kubeconfig(&token));
        probed
            .spawn(process.node, name, self.argv, kubeconfig)
            .await
    }
}

impl Subject {
    /// With no nodes, it has no processes.
    pub fn new(
        implementation: Arc<Implementation>,
        probed: &ProbedCluster,
        namespace: &str,
        nodes: usize,
    ) -> Self {
        let component = Component::Mounter;
        let mounters = (1..=nodes).map(|node| Process { component, node });
        let are_ours = nodes > 0 && implementation.installed().is_none();
        let processes = [CONTROLLER].into_iter().chain(mounters);
        Self {
            namespace: namespace.to_owned(),
            processes: processes.filter(|_| are_ours).collect(),
            vms: implementation.vms().within(&probed.run.client, namespace),
            editing: Default::default(),
            implementation,
        }
    }

    pub fn processes(&self) -> &[Process] {
        &self.processes
    }

    /// Of the process, and of its API gate.
    pub fn name_of(&self, process: Process) -> String {
        format!("{}-{process}", self.namespace)
    }

    pub fn process_control(&self, process: Process) -> Option<ProcessControl> {
        self.processes
            .contains(&process)
            .then(|| ProcessControl::of_process(process.node, self.name_of(process)))
    }

    /// Where the mounter on that node records what it has done for the VM with this UID.
    pub fn record_of(&self, probed: &ProbedCluster, node: NodeNumber, vm: &str) -> PathBuf {
        let component = Component::Mounter;
        let folder = probed
            .scratch()
            .join(self.name_of(Process { component, node }));
        match self.implementation.installed() {
            Some(_) => on_the_node(installed::RECORDS.as_ref()).join(vm),
            None => folder.join(format!("{vm}.json")),
        }
    }

    pub async fn start(&self, probed: &ProbedCluster, launch: &Launch<'_>) -> Result {
        if let (Implementation::Reference(once), [_, ..]) =
            (&*self.implementation, self.processes())
        {
            (once.get_or_try_init(|| reference::install(&probed.run))).await?;
        }
        let starts = (self.processes.iter()).map(|it| self.start_one(probed, *it, launch));
        try_join_all(starts).await.map(drop)
    }

    async fn start_one(
        &self,
        probed: &ProbedCluster,
        process: Process,
        launch: &Launch<'_>,
    ) -> Result {
        let (namespace, name) = (&self.namespace, self.name_of(process));
        let mounter =
            reference::mounter(probed, namespace, &probed.probe(process.node).node, &name);
        let mut program = match (&*self.implementation, process) {
            (Implementation::VirtController(it), CONTROLLER) => {
                it.prepare(probed, namespace).await?
            }
            (Implementation::VirtController(_), _) => virt_controller::adapt(mounter),
            (_, CONTROLLER) => reference::controller(probed, namespace, launch),
            _ => mounter,
        };
        if let Some(defect @ Defect::Reference(_)) = launch.defect {
            program.argv.push(format!("--defect={defect}"));
        }
        let is_gated = launch.gated.contains(&process);
        (program.start(probed, namespace, (process, &name), is_gated)).await
    }

    /// How often one of the reference's processes has got as far as acting on what it sees.
    pub async fn times_ready(&self, probed: &ProbedCluster, process: Process) -> Result<usize> {
        let log: String = probed
            .probe(process.node)
            .ask(Request::Log(self.name_of(process)))
            .await?;
        Ok(log.matches(READY_LINE).count())
    }

    pub async fn stop(&self, probed: &ProbedCluster) -> Result {
        for process in &self.processes {
            probed
                .probe(process.node)
                .run([Request::Forget(self.name_of(*process))])
                .await?;
        }
        let role = match *self.implementation {
            Implementation::Reference(_) => reference::CLUSTER_ROLE,
            Implementation::VirtController(_) => virt_controller::CLUSTER_ROLE,
            Implementation::Installed(_) => return Ok(()),
        };
        CLUSTER_BINDINGS
            .all(&probed.run.client)
            .delete(&format!("{}-{role}", self.namespace), false)
            .await
    }

    /// Returns the VM's new version, or why the change was turned down.
    pub async fn edit(&self, vm: &str, edit: Edit) -> Result<Result<u64, String>> {
        let _editing = self.editing.lock().await;
        let gone = || Err(format!("there is no VM {vm}"));
        let Some(mut object) = self.vms.get(vm).await? else {
            return Ok(gone());
        };
        let written = match &*self.implementation {
            Implementation::Installed(it) => match it.edit(&self.namespace, vm, edit).await? {
                Ok(()) => self.vms.get(vm).await?,
                Err(refusal) => return Ok(Err(refusal)),
            },
            ours => {
                let spec = serde_json::from_value(object["spec"].take()).doing("read a VM")?;
                match ours.patch(spec, edit) {
                    Ok(patch) => self.vms.patch(vm, Patch::Merge(&patch)).await?,
                    Err(refusal) => return Ok(Err(refusal.to_string())),
                }
            }
        };
        Ok(written.map_or_else(gone, |vm| Ok(version_of(&vm))))
    }
}

/// Deletes the VMs that a killed run left in a namespace. What must undo their mounts runs again.
pub async fn delete_abandoned_vms(probed: &ProbedCluster, namespace: &str) -> Result {
    for kind in VM_KINDS {
        let vms = kind.within(&probed.run.client, namespace);
        // The kind is not there if no trial had such a VM.
        let left = vms.list("").await.unwrap_or_default().0;
        if left.is_empty() {
            continue;
        }
        let subject = |it| Subject::new(Arc::new(it), probed, namespace, probed.probes.len());
        if kind == reference::VMS {
            let subject = subject(Implementation::Reference(OnceCell::new()));
            subject.start(probed, &Launch::default()).await?;
        } else if kinds::definer_of(&probed.run, kind).await? == Definer::Plugfest {
            let mut subject = subject(Implementation::VirtController(Default::default()));
            subject.processes.retain(|it| *it != CONTROLLER);
            subject.start(probed, &Launch::default()).await?;
            for vm in &left {
                vms.remove_finalizers(name_of(vm)).await?;
            }
        }
        vms.delete_all("").await?;
    }
    Ok(())
}

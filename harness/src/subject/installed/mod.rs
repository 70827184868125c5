//! The KubeVirt that a cluster has, as one trial's subject.
//!
//! kubelet would start a killed container again at once, and a crashed component is to stay down. So
//! a crash freezes it, and only the restart kills it. It never runs another instruction in between.

mod kubevirt;
mod subresources;
mod virt_api;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use plugfest_contract::layout::REGION_ANNOTATION;

pub use self::kubevirt::Kubevirt;
use self::kubevirt::program_of;
use self::virt_api::Served;
use super::interface::{CONTROLLER, Launch, SignOfLife, Subject};
use super::kinds::{KUBEVIRT_VMS, NODE_LABEL};
use super::specs::VmApi;
use super::virt_api::VirtApi;
use crate::error::{Doing, Error, Result};
use crate::excerpt;
use crate::history::{Role, World};
use crate::objects::{LEASES, Lease, NODES, Object, Objects, Pod};
use crate::probe::{Probe, QemuTaskSpec, Request, on_the_node};
use crate::scenario::{NodeNumber, Plan, Process};
use crate::system::{lock, until};

/// Where virt-handler keeps its record of each VM's mounts.
const RECORDS: &str = "/run/kubevirt-private/hotplug-volume-mount-state";
/// kubelet keeps a container that dies often down for up to five minutes.
const RESTART_TIME: Duration = Duration::from_secs(420);

pub struct Installed {
    kubevirt: Arc<Kubevirt>,
    /// The trial's.
    namespace: String,
    /// The requests that end each crash, and who is to carry them out.
    frozen: Mutex<BTreeMap<Process, Vec<(Probe, Request)>>>,
}

impl Installed {
    pub fn new(kubevirt: &Arc<Kubevirt>, namespace: &str) -> Self {
        Self {
            kubevirt: kubevirt.clone(),
            namespace: namespace.to_owned(),
            frozen: Mutex::default(),
        }
    }

    fn client(&self) -> &kube::Client {
        &self.kubevirt.probed.run.client
    }

    /// Returns the request that ends the crash, with its probe.
    async fn freeze(&self, pod: &Pod, program: &str) -> Result<(Probe, Request)> {
        let (doing, name) = (format!("crash {program}"), &pod.metadata.name);
        let probe = self.kubevirt.probe_of(pod);
        let probe = (probe.ok_or("it is on a node with no probe")).doing(&doing)?;
        let undo = |requests| Request::Undo {
            key: format!("crash {name}"),
            requests,
        };
        // A replica may still be coming back from the last crash, and would then take over.
        let freeze = || async {
            let now: Pod = self.kubevirt.pods().need(name).await?;
            let id = (now.running_container(program).ok_or("it does not run")).doing(&doing)?;
            let kill = Request::KillContainer(id.clone());
            // If the run is killed, the probe ends the crash.
            (probe.run([undo(vec![kill.clone()]), Request::FreezeContainer(id)])).await?;
            Ok(kill)
        };
        let end = vec![undo(Vec::new()), until(RESTART_TIME, freeze).await?];
        Ok((probe.clone(), Request::Sequence(end)))
    }

    /// A launcher has the annotations of its VM.
    fn qemu_task(&self, launcher: &Pod, plan: &Plan, world: &World) -> Option<QemuTaskSpec> {
        let vm = launcher.metadata.annotation("kubevirt.io/domain")?;
        let region = launcher.metadata.annotation(REGION_ANNOTATION)?;
        let (state, volumes) = (
            plan.vms.get(vm)?.state.as_ref(),
            world.header.volumes.values(),
        );
        Some(QemuTaskSpec {
            pod: launcher.metadata.uid.clone(),
            domain: format!("{}_{vm}", self.namespace),
            region: region.parse().ok()?,
            identities: volumes.map(|it| it.identity.clone()).collect(),
            state: state.map(|it| world.volumes.identity_of(it).to_owned()),
        })
    }
}

#[async_trait]
impl Subject for Installed {
    fn api(&self) -> VmApi {
        VmApi::Installed
    }

    fn vms(&self) -> Objects {
        KUBEVIRT_VMS.within(self.client(), &self.namespace)
    }

    /// After kubelet restarts, virt-handler keeps VMs off its node until its next heartbeat.
    async fn start(&self, launch: &Launch) -> Result {
        for name in &launch.nodes {
            let takes_vms = || async {
                let node: Object = NODES.all(self.client()).need(name).await?;
                match node.metadata.label(NODE_LABEL) {
                    Some("true") => Ok(()),
                    _ => Err(Error::unmet(
                        format!("KubeVirt is not ready: it keeps VMs off {name}"),
                        "see the virt-handler on that node",
                    )),
                }
            };
            until(RESTART_TIME, takes_vms).await?;
        }
        Ok(())
    }

    async fn stop(&self) -> Result {
        Ok(())
    }

    fn virt_api(&self) -> Box<dyn VirtApi + '_> {
        Box::new(Served {
            client: self.client(),
            namespace: &self.namespace,
        })
    }

    /// If it fails, it may have frozen some of the replicas, which only the end of the run thaws.
    async fn kill(&self, process: Process) -> Result {
        let (program, mut ends) = (program_of(process), Vec::new());
        for pod in self.kubevirt.pods_of(process).await? {
            ends.push(self.freeze(&pod, program).await?);
        }
        if ends.is_empty() {
            return Err("it has no pod").doing(format!("crash {program}"));
        }
        lock(&self.frozen).insert(process, ends);
        Ok(())
    }

    async fn start_again(&self, process: Process) -> Result {
        let ends = lock(&self.frozen).remove(&process);
        let ends = ends.ok_or("its crash is not complete");
        for (probe, end) in ends.doing(format!("restart {}", program_of(process)))? {
            probe.run([end]).await?;
        }
        Ok(())
    }

    fn restart_time(&self) -> Duration {
        RESTART_TIME
    }

    fn sign_of_life(&self, process: Process, _: &World) -> SignOfLife<'_> {
        Box::pin(async move {
            if process == CONTROLLER {
                let leases = LEASES.within(self.client(), &self.kubevirt.namespace);
                let lease = leases.read::<Lease>(program_of(process)).await?;
                return Ok(lease.and_then(|it| it.spec.renew_time));
            }
            let nodes = NODES.all(self.client());
            let mut node: Object = nodes.need(self.kubevirt.node_of(process)).await?;
            Ok(node.metadata.annotations.remove("kubevirt.io/heartbeat"))
        })
    }

    fn process_named(&self, _: &str) -> Option<Process> {
        None
    }

    fn record_of(&self, _: NodeNumber, vm: &str) -> PathBuf {
        on_the_node(RECORDS.as_ref()).join(vm)
    }

    fn pod_tasks(&self, pod: &Pod, role: Role, plan: &Plan, world: &World) -> Vec<Request> {
        let prepare = Request::PrepareImages {
            pod: pod.metadata.uid.clone(),
            for_qemu: role == Role::Launcher,
        };
        match role {
            Role::Launcher => {
                let attend = self.qemu_task(pod, plan, world).map(Request::StartQemuTask);
                attend.into_iter().chain([prepare]).collect()
            }
            Role::Attachment => vec![prepare],
            Role::Trigger | Role::Plain | Role::Importer => Vec::new(),
        }
    }

    /// Only the lines about this trial: the others are about somebody else's VMs.
    async fn log(&self, process: Process) -> Result<String> {
        let marks = ['"', '/'].map(|it| format!("{}{it}", self.namespace));
        let is_ours = |line: &str| marks.iter().any(|it| line.contains(it));
        let (pods, found) = (self.kubevirt.pods(), self.kubevirt.pods_of(process).await?);
        let logs = (found.iter()).map(|it| pods.log(&it.metadata.name, program_of(process)));
        Ok(excerpt::only_ours(&join_all(logs).await.concat(), is_ours))
    }
}

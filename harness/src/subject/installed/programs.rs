//! Crashing virt-controller and virt-handler, waiting for them, and reading their logs.
//!
//! kubelet would start a killed container again at once, and a crashed component is to stay down. So
//! a crash freezes it, and only the restart kills it. It never runs another instruction in between.

use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;

use super::Kubevirt;
use crate::error::{Error, Result};
use crate::excerpt;
use crate::objects::{LEASES, NODES, Objects, PODS, name_of, running_container, text};
use crate::probe::{Probe, Request};
use crate::probed_cluster::ProbedCluster;
use crate::scenario::{Component, Process};
use crate::subject::{CONTROLLER, virt_controller};
use crate::system::until;

/// Of its container too.
fn program_of(process: Process) -> &'static str {
    match process.component {
        Component::Controller => virt_controller::NAME,
        _ => "virt-handler",
    }
}

fn probe_of<'a>(probed: &'a ProbedCluster, pod: &Value) -> Option<&'a Probe> {
    (probed.probes.iter()).find(|it| it.node == text(pod, "/spec/nodeName"))
}

impl Kubevirt {
    /// kubelet keeps a container that dies often down for up to five minutes.
    pub const RESTART_TIME: Duration = Duration::from_secs(420);

    fn pods(&self) -> Objects {
        PODS.within(&self.client, &self.namespace)
    }

    /// Every replica of the controller, since another would take its place.
    async fn pods_of(&self, probed: &ProbedCluster, process: Process) -> Result<Vec<Value>> {
        let selector = format!("kubevirt.io={}", program_of(process));
        let mut pods = self.pods().list(&selector).await?.0;
        let node = &probed.cluster.facts().nodes[process.node - 1];
        pods.retain(|it| process == CONTROLLER || it["spec"]["nodeName"] == *node);
        pods.retain(|it| !["Failed", "Succeeded"].contains(&text(it, "/status/phase")));
        Ok(pods)
    }

    pub(super) async fn find_node_beyond_reach(
        &self,
        probed: &ProbedCluster,
    ) -> Result<Option<String>> {
        let pods = self.pods_of(probed, CONTROLLER).await?;
        let unprobed = pods.iter().filter(|it| probe_of(probed, it).is_none());
        let mut nodes = unprobed.map(|it| text(it, "/spec/nodeName"));
        Ok(nodes.find(|it| !it.is_empty()).map(str::to_owned))
    }

    /// Returns the requests that end the crash, each with its probe.
    pub async fn freeze(
        &self,
        probed: &ProbedCluster,
        process: Process,
    ) -> Result<Vec<(Probe, Request)>> {
        let (program, mut ends) = (program_of(process), Vec::new());
        let cannot = |why| Error::Reported(format!("{program} cannot be crashed: {why}"));
        for pod in self.pods_of(probed, process).await? {
            let probe = probe_of(probed, &pod).ok_or(cannot("it is on a node with no probe"))?;
            let undo = |requests| Request::Undo {
                key: format!("crash {}", name_of(&pod)),
                requests,
            };
            // A replica may still be coming back from the last crash, and would then take over.
            let freeze = || async {
                let now = self.pods().get(name_of(&pod)).await?.unwrap_or_default();
                let id = running_container(&now, program).ok_or(cannot("it does not run"))?;
                let kill = Request::KillContainer(id.clone());
                // If the run is killed, the probe ends the crash.
                (probe.run([undo(vec![kill.clone()]), Request::FreezeContainer(id)])).await?;
                Ok(kill)
            };
            let kill = until(Self::RESTART_TIME, freeze).await?;
            ends.push((
                probe.clone(),
                Request::Sequence(vec![undo(Vec::new()), kill]),
            ));
        }
        (!ends.is_empty())
            .then_some(ends)
            .ok_or(cannot("it has no pod"))
    }

    /// After kubelet restarts, virt-handler keeps VMs off its node until its next heartbeat.
    pub async fn await_nodes(&self, nodes: &[String]) -> Result {
        let takes_vms = async |name: &String| {
            let node = NODES.all(&self.client).get(name).await?.unwrap_or_default();
            match node["metadata"]["labels"][virt_controller::NODE_LABEL] == "true" {
                true => Ok(()),
                false => Err(Error::unmet(
                    format!("KubeVirt is not ready: it keeps VMs off {name}"),
                    "see the virt-handler on that node",
                )),
            }
        };
        for node in nodes {
            until(Self::RESTART_TIME, || takes_vms(node)).await?;
        }
        Ok(())
    }

    /// Something that it changes once it is at work.
    pub async fn sign_of_life(&self, probed: &ProbedCluster, process: Process) -> Result<Value> {
        let (objects, name, field) = match process {
            CONTROLLER => (
                LEASES.within(&self.client, &self.namespace),
                virt_controller::NAME,
                "/spec/renewTime",
            ),
            _ => (
                NODES.all(&self.client),
                &*probed.cluster.facts().nodes[process.node - 1],
                "/metadata/annotations/kubevirt.io~1heartbeat",
            ),
        };
        Ok(text(&objects.get(name).await?.unwrap_or_default(), field).into())
    }

    /// Only the lines about `namespace`: the others are about somebody else's VMs.
    pub async fn log(&self, probed: &ProbedCluster, process: Process, namespace: &str) -> String {
        let marks = ['"', '/'].map(|it| format!("{namespace}{it}"));
        let is_ours = |line: &str| marks.iter().any(|it| line.contains(it));
        excerpt::fetched(async {
            let (pods, found) = (self.pods(), self.pods_of(probed, process).await?);
            let logs = found
                .iter()
                .map(|it| pods.log(name_of(it), program_of(process)));
            Ok(excerpt::only_ours(&join_all(logs).await.concat(), is_ours))
        })
        .await
    }
}

//! The API gates in front of the components that all trials of a cluster share.

use std::collections::BTreeMap;

use tokio::sync::Mutex;

use crate::error::{Doing, Result};
use crate::gate::Address;
use crate::probe::Request;
use crate::probed_cluster::ProbedCluster;
use crate::scenario::{NodeNumber, Process};
use crate::storage::Plugins;

/// Each with the request that gives it its own kubeconfig back, if it has one.
#[derive(Default)]
pub struct ComponentGates(Mutex<BTreeMap<Process, Option<Request>>>);

impl ComponentGates {
    /// Returns whether it was not there yet.
    pub async fn put_in(
        &self,
        probed: &ProbedCluster,
        plugins: &Plugins,
        process: Process,
    ) -> Result<bool> {
        let mut gated = self.0.lock().await;
        if gated.contains_key(&process) {
            return Ok(false);
        }
        let undo = match process.component.is_a_sidecar() {
            true => plugins
                .gate(probed, process.component)
                .await
                .map(|()| None)?,
            false => Some(gate_kubernetes(probed, process).await?),
        };
        Ok(gated.insert(process, undo).is_none())
    }

    /// Before a node loses its power, and with it the gate that its kubelet would come back to.
    pub async fn take_out(&self, probed: &ProbedCluster, node: NodeNumber) -> Result {
        let mut gated = self.0.lock().await;
        let undo = Vec::from_iter(
            gated
                .extract_if(.., |it, _| it.node == node)
                .flat_map(|it| it.1),
        );
        probed.probe(node).run(undo).await
    }
}

async fn gate_kubernetes(probed: &ProbedCluster, process: Process) -> Result<Request> {
    let (doing, why) = (format!("gate {process}"), "this cluster does not allow it");
    let control = probed.cluster.process_control(process);
    let control = control.ok_or(why).doing(&doing)?;
    let (path, token) = control.credentials.ok_or(why).doing(&doing)?;
    let probe = probed.probe(control.node);
    let open = Request::ApiGate {
        name: process.component.to_string(),
        upstream: probed.cluster.facts().api.clone(),
        confinement: None,
    };
    let gate: Address = probe.ask(open).await?;
    let original: Option<String> = probe.ask(Request::Read(path.clone())).await?;
    let original = original.ok_or("it has no kubeconfig").doing(&doing)?;
    let write = |content| Request::Write {
        path: path.clone(),
        content,
    };
    let restart_with = |content| [&[write(content)][..], &control.kill, &control.start].concat();
    // A cluster that goes with this run need not be put back as it was.
    if !probed.cluster.facts().is_throwaway {
        let (key, requests) = (format!("gate {process}"), restart_with(original.clone()));
        probe.run([Request::Undo { key, requests }]).await?;
    }
    probe
        .run(restart_with(gate.kubeconfig_like(&original, &token)?))
        .await?;
    Ok(write(original))
}

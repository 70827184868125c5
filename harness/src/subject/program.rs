//! How to run a controller or a mounter as a process of a probe.

use crate::error::Result;
use crate::gate::Confinement;
use crate::objects::Grant;
use crate::probe::Request;
use crate::probed_cluster::ProbedCluster;
use crate::scenario::Process;

pub struct Program {
    pub argv: Vec<String>,
    pub grants: &'static [Grant],
    /// For one that would serve the whole cluster. It always has a gate.
    pub confinement: Option<Confinement>,
}

impl Program {
    /// `name` is that of the process and of its gate.
    pub async fn start(
        self,
        probed: &ProbedCluster,
        namespace: &str,
        (process, name): (Process, &str),
        is_gated: bool,
    ) -> Result {
        let (node, account) = (process.node, process.component.to_string());
        let token = (probed.run.create_account(namespace, &account, self.grants)).await?;
        let mut api = probed.cluster.facts().api.clone();
        if is_gated || self.confinement.is_some() {
            let gate = Request::ApiGate {
                name: name.to_owned(),
                upstream: api,
                confinement: self.confinement,
            };
            api = probed.probe(node).ask(gate).await?;
        }
        let kubeconfig = Some(api.kubeconfig(&token));
        probed.spawn(node, name, self.argv, kubeconfig).await
    }
}

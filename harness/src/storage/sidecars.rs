//! Our own sidecars, beside a driver that the probes run. Each is a process on the first node.

use std::path::PathBuf;
use std::time::Duration;

use plugfest_fixtures::files;

use super::spec::Spec;
use crate::error::Result;
use crate::gate::Address;
use crate::objects::Grant;
use crate::probe::Request;
use crate::probed_cluster::ProbedCluster;
use crate::scenario::Component;

pub const ACCOUNT: &str = "sidecars";
/// As long as kubelet's. With the usual 10 s, a call that is held for longer is given up, and the
/// back-off that builds up is charged to the wait after its release.
const DEADLINE: Duration = Duration::from_secs(120);

pub struct Sidecars {
    socket: PathBuf,
    deadline: u64,
    token: String,
    sends_create_metadata: bool,
}

impl Sidecars {
    /// `namespace` is for their service account, and has the driver's Secret.
    pub async fn start(
        probed: &ProbedCluster,
        namespace: &str,
        socket: PathBuf,
        spec: &Spec,
    ) -> Result<Self> {
        probed.run.create_roles(files::SIDECAR_ROLE).await?;
        let grants = [Grant::Everywhere("sidecars"), Grant::InNamespace("secrets")];
        let sidecars = Self {
            token: probed
                .run
                .create_account(namespace, ACCOUNT, &grants)
                .await?,
            deadline: (DEADLINE + spec.timeouts.calls).as_secs().min(86_400),
            sends_create_metadata: spec.sends_create_metadata(),
            socket,
        };
        for it in Component::SIDECARS {
            sidecars
                .spawn(probed, it, &probed.cluster.facts().api)
                .await?;
        }
        Ok(sidecars)
    }

    /// Starts it again, behind an API gate.
    pub async fn gate(&self, probed: &ProbedCluster, sidecar: Component) -> Result {
        let open = Request::ApiGate {
            name: sidecar.to_string(),
            upstream: probed.cluster.facts().api.clone(),
            confinement: None,
        };
        self.spawn(probed, sidecar, &probed.probe(1).ask(open).await?)
            .await
    }

    async fn spawn(&self, probed: &ProbedCluster, sidecar: Component, api: &Address) -> Result {
        let mut argv = probed.installed.internal(&[
            "sidecars",
            &format!("--only={sidecar}"),
            &format!("--socket={}", self.socket.display()),
            &format!("--timeout={}", self.deadline),
        ]);
        argv.extend(
            self.sends_create_metadata
                .then(|| "--extra-create-metadata".to_owned()),
        );
        probed
            .spawn(1, sidecar.into(), argv, Some(api.kubeconfig(&self.token)))
            .await
    }
}

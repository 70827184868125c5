//! kube-proxy and CoreDNS, for a driver that has a Service on a cluster that has neither.

use futures::future::try_join_all;
use plugfest_fixtures::files::{self, fill};
use serde_json::Value;

use super::spec::Deployment;
use super::upload::upload;
use crate::cluster::ServicePrograms;
use crate::error::{Error, Result};
use crate::objects::Grant;
use crate::probe::{Program, Request, admin_command};
use crate::probed_cluster::ProbedCluster;
use crate::scenario::NodeNumber;

const ROLE: &str = "services";
/// The limits of connection tracking are the whole machine's, so they are left as they are.
const PROXY_FLAGS: &str = "--proxy-mode=iptables --conntrack-max-per-core=0 --conntrack-min=0 \
    --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0 --oom-score-adj=0";

/// What each node has been asked, which it is asked again after a reboot.
#[derive(Default)]
pub struct Services(Vec<Vec<Request>>);

/// A driver with no Service may still call the API server by its name.
fn needs_services(manifests: &[Value]) -> bool {
    let is_needed =
        |it: &Value| it["kind"] == "Service" || it.to_string().contains("kubernetes.default");
    manifests.iter().any(is_needed)
}

impl Services {
    /// `namespace` is for their service account.
    pub async fn start(
        &mut self,
        probed: &ProbedCluster,
        namespace: &str,
        given: &Deployment,
    ) -> Result {
        if !needs_services(&given.manifests) {
            return Ok(());
        }
        let Some(programs) = probed.cluster.service_programs().await? else {
            return Ok(());
        };
        let iptables = admin_command(["iptables", "--table=nat", "--list", "--numeric"]);
        let check = probed.probe(1).run([iptables]);
        check.await.map_err(|error| {
            let problem = format!("the driver's Services need iptables: {}", error.explain());
            Error::unmet(problem, "install iptables, or use --cluster kind")
        })?;
        probed.run.create_roles(files::SERVICES_ROLE).await?;
        let token = (probed.run)
            .create_account(namespace, ROLE, &[Grant::Everywhere(ROLE)])
            .await?;
        let kubeconfig = probed.cluster.facts().api.kubeconfig(&token);
        let nodes = 1..=probed.probes.len();
        for node in nodes.clone() {
            self.0
                .push(requests(probed, node, &programs, kubeconfig.clone()).await?);
        }
        try_join_all(nodes.map(|it| self.start_on(probed, it)))
            .await
            .map(drop)
    }

    pub async fn start_on(&self, probed: &ProbedCluster, node: NodeNumber) -> Result {
        let requests = self.0.get(node - 1).cloned().unwrap_or_default();
        probed.probe(node).run(requests).await
    }
}

async fn requests(
    probed: &ProbedCluster,
    node: NodeNumber,
    programs: &ServicePrograms,
    kubeconfig: String,
) -> Result<Vec<Request>> {
    let (probe, path) = (
        probed.probe(node),
        probed.scratch().join("services.kubeconfig"),
    );
    let shown = path.display().to_string();
    let spawn = |name: &str, argv| {
        Request::Spawn(Program {
            name: name.to_owned(),
            argv,
            env: Default::default(),
            lasting: false,
        })
    };
    let mut proxy = upload(probe, &programs.kube_proxy, &probed.uploads()).await?;
    let clean_up = admin_command(proxy.iter().map(String::as_str).chain(["--cleanup"]));
    proxy.extend(PROXY_FLAGS.split_whitespace().map(str::to_owned));
    proxy.extend([
        format!("--kubeconfig={shown}"),
        format!("--hostname-override={}", probe.node),
    ]);
    let mut requests = vec![
        Request::Write {
            path,
            content: kubeconfig,
        },
        spawn("kube-proxy", proxy),
    ];
    if !probed.cluster.facts().is_throwaway {
        let (key, undo) = (ROLE.to_owned(), vec![clean_up]);
        requests.push(Request::Undo {
            key,
            requests: undo,
        });
    }
    if node == 1 {
        let (path, address) = (
            probed.scratch().join("Corefile"),
            programs.dns_address.to_string(),
        );
        let mut dns = upload(probe, &programs.coredns, &probed.uploads()).await?;
        dns.push(format!("-conf={}", path.display()));
        let content = fill(
            files::COREFILE,
            &[("ADDRESS", &address), ("KUBECONFIG", &shown)],
        );
        requests.extend([Request::Write { path, content }, spawn("coredns", dns)]);
    }
    Ok(requests)
}

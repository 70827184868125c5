//! The KubeVirt that a cluster has.

mod programs;
mod subresources;

use std::collections::BTreeMap;

use serde_json::Value;

use self::subresources::calls_for;
use super::kinds::{self, Definer};
use super::{Edit, KUBEVIRTS};
use crate::error::{Error, Result};
use crate::invariant::Invariant;
use crate::objects::{Kind, items, text};
use crate::probe::Request;
use crate::probed_cluster::ProbedCluster;

/// Where virt-handler keeps its record of each VM's mounts.
pub const RECORDS: &str = "/run/kubevirt-private/hotplug-volume-mount-state";

const API_SERVICES: Kind = Kind("apiregistration.k8s.io/v1", "apiservices");

pub struct Kubevirt {
    client: kube::Client,
    /// That of its own pods.
    namespace: String,
    /// A node that has a virt-controller and no probe.
    pub beyond_reach: Option<String>,
    has_cgroup_v2: bool,
}

impl Kubevirt {
    /// `namespace` has no VMs.
    pub(super) async fn find(probed: &ProbedCluster, namespace: &str) -> Result<Self> {
        let client = probed.run.client.clone();
        let installations = match kinds::definer_of(&probed.run, KUBEVIRTS).await? {
            Definer::TheUser => KUBEVIRTS.all(&client).list("").await?.0,
            Definer::Nobody | Definer::Plugfest => Vec::new(),
        };
        let mut kubevirt = Self {
            namespace: text(ready(&installations)?, "/metadata/namespace").to_owned(),
            beyond_reach: None,
            has_cgroup_v2: false,
            client,
        };
        // The client would try again for minutes, where the API server answers that nobody is there.
        let api = API_SERVICES
            .all(&kubevirt.client)
            .get("v1.subresources.kubevirt.io")
            .await?;
        available(
            &api.unwrap_or_default(),
            "KubeVirt's API",
            &kubevirt.namespace,
        )?;
        // Which gates switch hotplug on differs between releases, so its own API is asked.
        let nothing = Edit::Remove(vec!["none".to_owned()]);
        let _refusal = kubevirt.edit(namespace, "none", nothing).await?;
        kubevirt.beyond_reach = kubevirt.find_node_beyond_reach(probed).await?;
        for probe in &probed.probes {
            let v2 = Request::Read("/sys/fs/cgroup/cgroup.controllers".into());
            kubevirt.has_cgroup_v2 |= probe.ask::<Option<String>>(v2).await?.is_some();
        }
        Ok(kubevirt)
    }

    /// The parts of invariants that cannot be checked with it.
    pub fn blind_spots(&self) -> BTreeMap<Invariant, String> {
        let order = "that QEMU lets go of a disk before it is unmounted, which is only sampled";
        let rules = "for device rules, since virt-handler's cannot be read on cgroup v2";
        let of_rules = [Invariant::DataIntact, Invariant::NoOrphans].map(|it| (it, rules));
        let spots = of_rules.into_iter().filter(|_| self.has_cgroup_v2);
        (spots.chain([(Invariant::PhaseOrder, order)]))
            .map(|(invariant, what)| (invariant, what.to_owned()))
            .collect()
    }

    /// The inner error says why it was turned down.
    pub(super) async fn edit(
        &self,
        namespace: &str,
        vm: &str,
        edit: Edit,
    ) -> Result<Result<(), String>> {
        for call in calls_for(edit) {
            if let Err(refusal) = call.send(&self.client, namespace, vm).await?.verdict()? {
                return Ok(Err(refusal));
            }
        }
        Ok(Ok(()))
    }
}

fn ready(installations: &[Value]) -> Result<&Value> {
    let kubevirt = installations.first().ok_or_else(|| {
        Error::unmet(
            "KubeVirt is not installed on this cluster",
            "choose one that has it with --cluster, or test a controller alone with --virt-controller",
        )
    })?;
    available(kubevirt, "KubeVirt", text(kubevirt, "/metadata/namespace")).map(|()| kubevirt)
}

fn available(object: &Value, what: &str, namespace: &str) -> Result {
    let why = match items(object, "/status/conditions").find(|it| it["type"] == "Available") {
        Some(it) if it["status"] == "True" => return Ok(()),
        Some(it) => text(it, "/message"),
        None => "nothing has been reported",
    };
    Err(Error::unmet(
        format!("{what} is not ready: {why}"),
        format!("see `kubectl get pods --namespace {namespace}`"),
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[rstest::rstest]
    #[case(json!([]), "is not installed")]
    #[case(json!([{}]), "is not ready: nothing has been reported")]
    #[case(json!([{"status": {"conditions": [{"type": "Available", "status": "False", "message": "Deploying"}]}}]), "is not ready: Deploying")]
    fn an_installation_that_cannot_be_judged_says_why(#[case] found: Value, #[case] why: &str) {
        let error = ready(found.as_array().unwrap()).unwrap_err().explain();
        assert!(error.contains(why), "{error}");
    }
}

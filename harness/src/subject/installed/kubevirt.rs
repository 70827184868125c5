//! Finds the KubeVirt that a cluster has, and its pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::subresources::Call;
use crate::error::{Doing, Error, Result};
use crate::invariant::Invariant;
use crate::objects::{Kind, Object, Objects, PODS, Pod, Reconciled, parse};
use crate::probe::{Probe, Request};
use crate::probed_cluster::ProbedCluster;
use crate::scenario::{Component, Hotplug, PodPhase, Process};
use crate::subject::interface::CONTROLLER;
use crate::subject::kinds::{self, Definer, KUBEVIRT_VMS, KUBEVIRTS};
use crate::subject::virt_controller;

const API_SERVICES: Kind = Kind("apiregistration.k8s.io/v1", "apiservices");

pub struct Kubevirt {
    pub probed: Arc<ProbedCluster>,
    /// That of its own pods.
    pub namespace: String,
    /// How it takes changes to a VirtualMachine's disks.
    pub hotplug: Hotplug,
}

/// Of its container too.
pub fn program_of(process: Process) -> &'static str {
    match process.component {
        Component::Controller => virt_controller::NAME,
        _ => "virt-handler",
    }
}

impl Kubevirt {
    /// `empty` is a namespace with no VMs.
    pub async fn find(probed: &Arc<ProbedCluster>, empty: &str) -> Result<Self> {
        let client = &probed.run.client;
        let installations = match kinds::definer_of(&probed.run, KUBEVIRTS).await? {
            Definer::TheUser => KUBEVIRTS.all(client).list("").await?.0,
            Definer::Nobody | Definer::Plugfest => Vec::new(),
        };
        let namespace = namespace_of_a_ready_one(&installations)?;
        // The client would try again for minutes, where the API server answers that nobody is there.
        let services = API_SERVICES.all(client);
        let api = services.read("v1.subresources.kubevirt.io").await?;
        available(api.unwrap_or_default(), "KubeVirt's API", &namespace)?;
        // Which gates switch hotplug on differs between releases, so its own API is asked.
        let nothing = Call::remove("none");
        let answer = nothing.send(client, empty, KUBEVIRT_VMS, "none").await?;
        if answer.status == http::StatusCode::BAD_REQUEST {
            return Err(Error::unmet(
                "KubeVirt has hotplug switched off",
                "add HotplugVolumes or DeclarativeHotplugVolumes to spec.configuration.developerConfiguration.featureGates of its KubeVirt object",
            ));
        }
        let _refusal = answer.verdict()?;
        Ok(Self {
            probed: probed.clone(),
            namespace,
            hotplug: way_of(&installations[0]),
        })
    }

    /// The inner error says why not.
    pub async fn can_crash_controller(&self) -> Result<Result<(), String>> {
        let pods = self.pods_of(CONTROLLER).await?.into_iter();
        let mut unprobed = pods.filter(|it| self.probe_of(it).is_none());
        let why = |node| format!("virt-controller cannot be crashed, since {node} has no probe");
        let node = unprobed.find_map(|it| it.spec.node_name);
        Ok(node.map(why).map_or(Ok(()), Err))
    }

    pub async fn partly_checked(&self) -> Result<BTreeMap<Invariant, String>> {
        let order = "that QEMU lets go of a disk before it is unmounted, which is only sampled";
        let rules = "for device rules, since virt-handler's cannot be read on cgroup v2";
        let mut spots = BTreeMap::from([(Invariant::PhaseOrder, order.to_owned())]);
        for probe in &self.probed.probes {
            let v2 = Request::Read("/sys/fs/cgroup/cgroup.controllers".into());
            if probe.ask::<Option<String>>(v2).await?.is_some() {
                let blind = [Invariant::DataIntact, Invariant::NoOrphans];
                spots.extend(blind.map(|it| (it, rules.to_owned())));
            }
        }
        Ok(spots)
    }

    pub fn pods(&self) -> Objects {
        PODS.within(&self.probed.run.client, &self.namespace)
    }

    pub fn node_of(&self, process: Process) -> &String {
        &self.probed.cluster.facts().nodes[process.node - 1]
    }

    /// Every replica of the controller, since another would take its place.
    pub async fn pods_of(&self, process: Process) -> Result<Vec<Pod>> {
        let selector = format!("kubevirt.io={}", program_of(process));
        let mut pods: Vec<Pod> = self.pods().read_all(&selector).await?;
        let node = Some(self.node_of(process));
        pods.retain(|it| process == CONTROLLER || it.spec.node_name.as_ref() == node);
        pods.retain(|it| !matches!(it.status.phase, PodPhase::Failed | PodPhase::Succeeded));
        Ok(pods)
    }

    pub fn probe_of(&self, pod: &Pod) -> Option<&Probe> {
        (self.probed.probes.iter()).find(|it| Some(&it.node) == pod.spec.node_name.as_ref())
    }
}

fn namespace_of_a_ready_one(installations: &[Value]) -> Result<String> {
    let kubevirt = installations.first().ok_or_else(|| {
        Error::unmet(
            "KubeVirt is not installed on this cluster",
            "choose one that has it with --cluster, or test a controller alone with --virt-controller",
        )
    })?;
    let namespace = parse::<Object>(KUBEVIRTS.1, kubevirt)?.metadata.namespace;
    let namespace = (namespace.ok_or("it has no namespace")).doing("read the KubeVirt object")?;
    available(parse(KUBEVIRTS.1, kubevirt)?, "KubeVirt", &namespace).map(|()| namespace)
}

/// Of one that has hotplug switched on. The older gate wins if both are set.
fn way_of(installation: &Value) -> Hotplug {
    let gates = &installation["spec"]["configuration"]["developerConfiguration"]["featureGates"];
    match gates
        .as_array()
        .is_some_and(|it| it.contains(&"HotplugVolumes".into()))
    {
        true => Hotplug::Requests,
        false => Hotplug::Declarative,
    }
}

fn available(object: Reconciled, what: &str, namespace: &str) -> Result {
    let why = match object.status.conditions.get("Available") {
        Some(it) if it.status == "True" => return Ok(()),
        Some(it) => it.message.as_deref().unwrap_or("it does not say why"),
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
    #[case(None, "is not installed")]
    #[case(Some(Value::Null), "is not ready: nothing has been reported")]
    #[case(Some(json!({"conditions": [{"type": "Available", "status": "False", "message": "Deploying"}]})), "is not ready: Deploying")]
    fn an_installation_that_cannot_be_judged_says_why(
        #[case] status: Option<Value>,
        #[case] why: &str,
    ) {
        let metadata = json!({"name": "k", "namespace": "k", "uid": "u", "resourceVersion": "1"});
        let found = status.map(|status| json!({"metadata": metadata, "status": status}));
        let error = namespace_of_a_ready_one(found.as_slice()).unwrap_err();
        assert!(error.explain().contains(why), "{error}");
    }
}

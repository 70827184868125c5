//! A vendor's own sidecars: finding their containers, crashing them, and putting an API gate in front of them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::Mutex;
use std::time::Duration;

use super::spec;
use crate::error::{Doing, Error, Result};
use crate::objects::{Kind, Objects, PODS, Pod, api_types};
use crate::probe::{PodGate, Probe, Request};
use crate::probed_cluster::ProbedCluster;
use crate::scenario::Component;
use crate::system::{lock, until};

/// kubelet waits up to five minutes before it starts a container that has often died.
pub const LONGEST_BACK_OFF: Duration = Duration::from_secs(320);
const SERVICES: Kind = Kind("v1", "services");

api_types! {
    Service { spec: ServiceSpec }
    ServiceSpec { #[serde(rename = "clusterIP")] cluster_ip: IpAddr }
}

pub struct SidecarPods {
    pods: Objects,
    /// Each replica.
    containers: BTreeMap<Component, Vec<Container>>,
    /// The names of the pods that have an API gate.
    gated: Mutex<BTreeSet<String>>,
}

struct Container {
    pod: String,
    name: String,
    node: String,
    has_the_node_s_network: bool,
}

impl SidecarPods {
    pub async fn find(probed: &ProbedCluster, given: &spec::Pods) -> Result<Self> {
        let (pods, mut containers) = (
            PODS.within(&probed.run.client, &given.namespace),
            BTreeMap::new(),
        );
        for sidecar in Component::SIDECARS {
            let named = given.sidecars.get(&sidecar);
            let selector = named.map_or(&given.controller.selector, |it| &it.selector);
            let mut found = Vec::new();
            for pod in pods.read_all::<Pod>(selector).await? {
                let own = pod.spec.containers.iter().find(|it| match named {
                    Some(named) => it.name == named.container,
                    None => {
                        Component::sidecar_in(&it.name) == Some(sidecar)
                            && it.name != given.controller.container
                    }
                });
                let node = pod
                    .spec
                    .node_name
                    .clone()
                    .filter(|_| pod.metadata.deletion_timestamp.is_none());
                found.extend(own.zip(node).map(|(it, node)| Container {
                    pod: pod.metadata.name.clone(),
                    name: it.name.clone(),
                    node,
                    has_the_node_s_network: pod.spec.host_network,
                }));
            }
            if let (Some(named), true) = (named, found.is_empty()) {
                let problem = format!(
                    "no pod with the labels {selector} has a container `{}`",
                    named.container
                );
                return Err(Error::unmet(
                    problem,
                    format!("check `pods.{sidecar}` in the driver file"),
                ));
            }
            containers.insert(sidecar, found);
        }
        Ok(Self {
            pods,
            containers,
            gated: Mutex::default(),
        })
    }

    pub fn nodes(&self) -> impl Iterator<Item = &str> {
        self.containers.values().flatten().map(|it| &*it.node)
    }

    /// `Err` says why a step cannot crash it, or with `gates` hold its requests.
    pub fn check(
        &self,
        probed: &ProbedCluster,
        sidecar: Component,
        gates: bool,
    ) -> Result<(), String> {
        let all = &self.containers[&sidecar];
        if all.is_empty() {
            Err(format!(
                "nothing says which container is the {sidecar}: `pods.{sidecar}` in the driver file can"
            ))
        } else if let Some(it) = all.iter().find(|it| it.probe(probed).is_err()) {
            Err(format!(
                "the {sidecar} is on {}, which has no probe",
                it.node
            ))
        } else if gates && probed.cluster.own_nodes().is_none() {
            Err(format!(
                "an API gate in front of a vendor's {sidecar} needs a cluster of ours"
            ))
        } else if gates && all.iter().any(|it| it.has_the_node_s_network) {
            Err(format!(
                "no API gate can go in front of the {sidecar}, whose pod has `hostNetwork`"
            ))
        } else {
            Ok(())
        }
    }

    async fn id_of(&self, it: &Container) -> Result<String> {
        let id = self
            .pods
            .need::<Pod>(&it.pod)
            .await?
            .running_container(&it.name);
        id.ok_or("it is not running")
            .doing(format!("find container {} of pod {}", it.name, it.pod))
    }

    /// kubelet would start a container that is killed again at once.
    pub async fn freeze(&self, probed: &ProbedCluster, sidecar: Component) -> Result {
        for it in &self.containers[&sidecar] {
            // It ends with its connection to the driver, which an earlier step may have killed.
            let freeze = || async {
                it.probe(probed)?
                    .run([Request::FreezeContainer(self.id_of(it).await?)])
                    .await
            };
            until(LONGEST_BACK_OFF, freeze).await?;
        }
        Ok(())
    }

    pub async fn restart(&self, probed: &ProbedCluster, sidecar: Component) -> Result {
        for it in &self.containers[&sidecar] {
            let kill = || async {
                let id = self.id_of(it).await?;
                it.probe(probed)?
                    .run([Request::KillContainer(id.clone())])
                    .await
                    .map(|()| id)
            };
            let old = until(LONGEST_BACK_OFF, kill).await?;
            let is_back = || async {
                let is_new = self.id_of(it).await? != old;
                (is_new.then_some(()).ok_or("kubelet has not started it"))
                    .doing(format!("restart the {sidecar}"))
            };
            until(LONGEST_BACK_OFF, is_back).await?;
        }
        Ok(())
    }

    /// That leaves the connections of the pod's other sidecars dead, so those are restarted too.
    pub async fn gate(&self, probed: &ProbedCluster, sidecar: Component) -> Result {
        let [certificate, key] = probed
            .own_nodes()?
            .api_identity()
            .map(|it| probed.probe(1).ask::<String>(Request::Read(it)));
        let (certificate, key) = tokio::try_join!(certificate, key)?;
        let service: Service = SERVICES
            .within(&probed.run.client, "default")
            .need("kubernetes")
            .await?;
        let mut cut_off = BTreeSet::from([sidecar]);
        for it in &self.containers[&sidecar] {
            if lock(&self.gated).insert(it.pod.clone()) {
                let all = self.containers.iter();
                let beside = all.filter(|(_, all)| all.iter().any(|other| other.pod == it.pod));
                cut_off.extend(beside.map(|it| *it.0));
                let gate = PodGate {
                    container: until(LONGEST_BACK_OFF, || self.id_of(it)).await?,
                    service: SocketAddr::new(service.spec.cluster_ip, 443),
                    upstream: probed.cluster.facts().api.clone(),
                    certificate: certificate.clone(),
                    key: key.clone(),
                };
                it.probe(probed)?.run([Request::PodGate(gate)]).await?;
            }
        }
        let restarts = cut_off.into_iter().map(|it| self.restart(probed, it));
        futures::future::try_join_all(restarts).await.map(drop)
    }
}

impl Container {
    fn probe<'a>(&self, probed: &'a ProbedCluster) -> Result<&'a Probe> {
        let probe = probed.probes.iter().find(|it| it.node == self.node);
        probe
            .ok_or("it has no probe")
            .doing(format!("reach node {}", self.node))
    }
}

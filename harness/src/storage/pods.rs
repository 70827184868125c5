//! A driver that runs in pods: finding its sockets, putting gates in front of them, and crashing it.
//!
//! Its objects are never edited, so a gate leaves nothing that could outlast the pods.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use futures::future::join_all;
use plugfest_agent::behind_the_gate;
use plugfest_agent::on_node::KUBELET_DIR;
use plugfest_agent::protocol::Description;
use serde_json::Value;

use super::endpoint::{CONTROLLER, Endpoint, node_plugin};
use super::spec::{self, Plugin};
use crate::document::suggestion;
use crate::error::{Doing, Error, Result};
use crate::objects::{Objects, PODS, RUN_LABEL, items, name_of, running_container, text, uid_of};
use crate::probe::{Request, on_the_node};
use crate::probed_cluster::ProbedCluster;
use crate::progress::activity;
use crate::scenario::{NodeNumber, Process};
use crate::secrets::Reference;
use crate::system::{lock, until};

/// kubelet waits up to five minutes before it starts a container that has often died.
const LONGEST_BACK_OFF: Duration = Duration::from_secs(320);
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

pub struct Pods {
    pods: Objects,
    instances: Vec<Instance>,
    /// Of those pods, with the sidecars, each after its pod's name.
    containers: BTreeSet<(String, String)>,
    /// The Secrets that they take.
    named: BTreeSet<Reference>,
    /// This run installed every one of them.
    pub are_ours: bool,
    start_time: Duration,
    /// The ids of the containers that we have killed.
    killed: Mutex<BTreeSet<String>>,
}

/// One of the driver's containers.
#[derive(Clone, Debug)]
struct Instance {
    process: Process,
    pod: String,
    uid: String,
    container: String,
    node: String,
    /// On its node.
    socket: PathBuf,
}

pub async fn nodes_of(
    client: &kube::Client,
    given: &spec::Pods,
    plugin: &Plugin,
) -> Result<Vec<String>> {
    let pods = PODS.within(client, &given.namespace);
    let pods = pods.list(&plugin.selector).await?.0;
    let nodes = pods.iter().map(|it| text(it, "/spec/nodeName").to_owned());
    Ok(nodes.filter(|it| !it.is_empty()).collect())
}

impl Pods {
    /// Waits until the controller, and the first node's plugin, are ready.
    pub async fn find(
        probed: &ProbedCluster,
        given: &spec::Pods,
        start_time: Duration,
    ) -> Result<Self> {
        let (pods, nodes) = (
            PODS.within(&probed.run.client, &given.namespace),
            &probed.cluster.facts().nodes,
        );
        let _activity = activity("waiting for the driver's pods");
        let (mut instances, mut are_ours) = (Vec::new(), true);
        let (mut containers, mut named) = (BTreeSet::new(), BTreeSet::new());
        for (plugin, is_controller) in [(&given.controller, true), (&given.node, false)] {
            let needed = (!is_controller).then_some(nodes.as_slice());
            let ready = until(start_time, || {
                ready_pods(probed, &pods, &given.namespace, plugin, needed)
            });
            for pod in ready.await? {
                are_ours &= pod["metadata"]["labels"][RUN_LABEL] == probed.run.id;
                let names = items(&pod, "/spec/containers").map(|it| text(it, "/name"));
                containers.extend(names.map(|it| (name_of(&pod).to_owned(), it.to_owned())));
                named.extend(Reference::in_pod(&pod));
                let node = text(&pod, "/spec/nodeName");
                let index = nodes
                    .iter()
                    .position(|it| it == node)
                    .filter(|_| !is_controller);
                instances.push(Instance {
                    process: index.map_or(CONTROLLER, |it| node_plugin(it + 1)),
                    pod: name_of(&pod).to_owned(),
                    uid: uid_of(&pod).to_owned(),
                    container: plugin.container.clone(),
                    node: node.to_owned(),
                    socket: socket_on_the_node(&pod, plugin)?,
                });
            }
        }
        probed.learn_secrets(named.clone()).await;
        Ok(Self {
            pods,
            instances,
            containers,
            named,
            are_ours,
            start_time,
            killed: Mutex::default(),
        })
    }

    fn of(&self, process: Process) -> impl Iterator<Item = &Instance> {
        (self.instances.iter()).filter(move |it| it.process == process)
    }

    /// How many of the first nodes have the node plugin.
    pub fn nodes(&self) -> usize {
        (1..)
            .take_while(|node| self.of(node_plugin(*node)).next().is_some())
            .count()
    }

    /// A node that has one of the sockets, and no probe.
    pub fn unprobed_node(&self, probed: &ProbedCluster) -> Option<&str> {
        let unprobed = self.instances.iter().find(|it| it.probe(probed).is_err());
        unprobed.map(|it| it.node.as_str())
    }

    /// Only once the gates are in.
    pub fn endpoint(&self, probed: &ProbedCluster, process: Process) -> Result<Endpoint> {
        let instance = self.of(process).next().ok_or("the driver has none");
        instance.doing(format!("find {process}"))?.endpoint(probed)
    }

    pub async fn put_gates_in(&self, probed: &ProbedCluster) -> Result<Description> {
        let mut done = BTreeSet::new();
        for it in (self.instances.iter()).filter(|it| done.insert((&it.node, &it.socket))) {
            let splice = Request::Splice {
                socket: on_the_node(&it.socket),
                node: it.node.clone(),
            };
            probed.probe(it.probe(probed)?).run([splice]).await?;
        }
        // Its sidecars are connected to it already, and only its end makes them connect again.
        self.kill(probed, CONTROLLER).await?;
        self.revive(probed, CONTROLLER).await?;
        let describe = async |process| {
            let Endpoint { probe, socket } = self.endpoint(probed, process)?;
            let describe = || {
                probed
                    .probe(probe)
                    .ask::<Description>(Request::Describe(socket.clone()))
            };
            until(self.start_time, describe).await
        };
        Description::of_both(
            &describe(CONTROLLER).await?,
            &describe(node_plugin(1)).await?,
        )
    }

    pub async fn kill(&self, probed: &ProbedCluster, process: Process) -> Result {
        for it in self.of(process) {
            if let Some(id) = running_container(&self.pod_of(it).await?, &it.container)
                && lock(&self.killed).insert(id.clone())
            {
                let probe = probed.probe(it.probe(probed)?);
                probe.run([Request::KillContainer(id)]).await?;
            }
        }
        Ok(())
    }

    /// kubelet does the starting.
    pub async fn revive(&self, probed: &ProbedCluster, process: Process) -> Result {
        let _activity = activity(format!("waiting for kubelet to start {process} again"));
        for it in self.of(process) {
            let Endpoint { probe, socket } = it.endpoint(probed)?;
            let is_back = || async {
                let pod = self.pod_of(it).await?;
                match running_container(&pod, &it.container) {
                    Some(id) if !lock(&self.killed).contains(&id) && is_ready(&pod) => {
                        probed
                            .probe(probe)
                            .run([Request::Describe(socket.clone())])
                            .await
                    }
                    _ => Err(not_ready(probed, &self.pods, &pod).await),
                }
            };
            until(self.start_time + LONGEST_BACK_OFF, is_back).await?;
        }
        Ok(())
    }

    async fn pod_of(&self, instance: &Instance) -> Result<Value> {
        let pod = self.pods.get(&instance.pod).await?;
        pod.filter(|it| uid_of(it) == instance.uid).ok_or_else(|| {
            let why = format!(
                "the driver's pod {} went away, and its gate with it",
                instance.pod
            );
            Error::unmet(why, "run again while nothing updates or evicts the driver")
        })
    }

    /// Returns when calls may be going past the gates.
    pub async fn is_replaced(&self) -> Error {
        loop {
            tokio::time::sleep(BETWEEN_LOOKS).await;
            for instance in &self.instances {
                // A step may have killed the API server.
                if let Err(error @ Error::Unmet { .. }) = self.pod_of(instance).await {
                    return error;
                }
            }
        }
    }

    /// Of every container, the sidecars too, each with a name for its file.
    pub async fn logs(&self, probed: &ProbedCluster) -> Vec<(String, String)> {
        probed.learn_secrets(self.named.clone()).await;
        let log = async |(pod, container): &(String, String)| {
            (
                format!("{pod}.{container}"),
                self.pods.log(pod, container).await,
            )
        };
        join_all(self.containers.iter().map(log)).await
    }
}

impl Instance {
    fn probe(&self, probed: &ProbedCluster) -> Result<NodeNumber> {
        let index = probed.probes.iter().position(|it| it.node == self.node);
        let index = index.ok_or("it has no probe");
        Ok(index.doing(format!("reach node {}", self.node))? + 1)
    }

    fn endpoint(&self, probed: &ProbedCluster) -> Result<Endpoint> {
        Ok(Endpoint {
            probe: self.probe(probed)?,
            socket: behind_the_gate(&on_the_node(&self.socket)),
        })
    }
}

/// Those that have a node. `nodes` narrows them, and the first of these must have one.
async fn ready_pods(
    probed: &ProbedCluster,
    pods: &Objects,
    namespace: &str,
    plugin: &Plugin,
    nodes: Option<&[String]>,
) -> Result<Vec<Value>> {
    let mut found = pods.list(&plugin.selector).await?.0;
    let node_of = |pod: &Value| text(pod, "/spec/nodeName").to_owned();
    found.retain(|it| text(it, "/metadata/deletionTimestamp").is_empty());
    let unplaced = found.iter().find(|it| node_of(it).is_empty()).cloned();
    found.retain(|it| {
        nodes.map_or(!node_of(it).is_empty(), |nodes| {
            nodes.contains(&node_of(it))
        })
    });
    let first = nodes.and_then(<[_]>::first);
    let has_enough = found
        .iter()
        .any(|it| first.is_none_or(|first| *first == node_of(it)));
    match (found.iter().find(|it| !is_ready(it)), unplaced) {
        (Some(pod), _) => Err(not_ready(probed, pods, pod).await),
        _ if has_enough => Ok(found),
        (_, Some(pod)) => Err(not_ready(probed, pods, &pod).await),
        _ => Err(Error::unmet(
            format!(
                "no pod in namespace {namespace}{} has the labels {}",
                first.map(|it| format!(" on node {it}")).unwrap_or_default(),
                plugin.selector
            ),
            "check `pods` in the driver file against `kubectl get pods --show-labels -o wide`",
        )),
    }
}

fn is_ready(pod: &Value) -> bool {
    items(pod, "/status/conditions").any(|it| it["type"] == "Ready" && it["status"] == "True")
}

async fn not_ready(probed: &ProbedCluster, pods: &Objects, pod: &Value) -> Error {
    probed.learn_secrets(Reference::in_pod(pod)).await;
    let (name, mut statuses) = (name_of(pod), items(pod, "/status/containerStatuses"));
    let (container, why) = match statuses.find(|it| it["ready"] != true) {
        Some(it) => (
            text(it, "/name"),
            [
                "/state/waiting/reason",
                "/state/waiting/message",
                "/state/terminated/reason",
            ]
            .map(|at| text(it, at))
            .to_vec(),
        ),
        None => (
            "",
            items(pod, "/status/conditions")
                .map(|it| text(it, "/message"))
                .collect(),
        ),
    };
    let why: Vec<_> = [container]
        .into_iter()
        .chain(why)
        .filter(|it| !it.is_empty())
        .collect();
    let log = match container {
        "" => String::new(),
        _ => pods.log(name, container).await,
    };
    Error::program(
        format!("the driver's pod {name}"),
        format!("is not ready ({})", why.join(": ")),
        probed.secrets.excerpt(&log),
    )
}

fn socket_on_the_node(pod: &Value, plugin: &Plugin) -> Result<PathBuf> {
    let (name, socket) = (name_of(pod), &plugin.socket);
    let names: Vec<_> = items(pod, "/spec/containers")
        .map(|it| text(it, "/name"))
        .collect();
    let container = items(pod, "/spec/containers").find(|it| it["name"] == plugin.container);
    let container = container.ok_or_else(|| {
        Error::unmet(
            format!("pod {name} has no container `{}`", plugin.container),
            suggestion("container", &plugin.container, &names),
        )
    })?;
    let locate = || {
        let mounts = items(container, "/volumeMounts");
        let within =
            mounts.filter_map(|it| Some((it, socket.strip_prefix(text(it, "/mountPath")).ok()?)));
        let (mount, rest) = within.min_by_key(|(_, rest)| rest.components().count())?;
        let volume = items(pod, "/spec/volumes").find(|it| it["name"] == mount["name"])?;
        let root = match volume["hostPath"]["path"].as_str() {
            Some(path) => PathBuf::from(path),
            None => {
                volume.get("emptyDir")?;
                let own = plugfest_contract::layout::empty_dir(uid_of(pod), text(volume, "/name"));
                Path::new(KUBELET_DIR).join("pods").join(own)
            }
        };
        Some(root.join(text(mount, "/subPath")).join(rest))
    };
    locate().ok_or_else(|| {
        Error::unmet(
            format!(
                "{} is in no hostPath or emptyDir volume of pod {name}",
                socket.display()
            ),
            format!("give `socket` as container {} sees it", plugin.container),
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[rstest::rstest]
    #[case("plugin", "/csi/csi.sock", "/var/lib/kubelet/plugins/d/csi.sock")]
    #[case(
        "plugin",
        "/csi/own/a/csi.sock",
        "/var/lib/kubelet/pods/u/volumes/kubernetes.io~empty-dir/own/part/a/csi.sock"
    )]
    #[case("plugin", "/csix/csi.sock", "is in no hostPath or emptyDir")]
    #[case("plugin", "/config/csi.sock", "is in no hostPath or emptyDir")]
    #[case("plugn", "/csi/csi.sock", "did you mean `plugin`?")]
    fn a_socket_is_found_through_the_nearest_mount(
        #[case] container: &str,
        #[case] socket: &str,
        #[case] expected: &str,
    ) {
        let mounts = json!([
            {"name": "host", "mountPath": "/csi/"},
            {"name": "own", "mountPath": "/csi/own", "subPath": "part"},
            {"name": "config", "mountPath": "/config"},
        ]);
        let volumes = json!([
            {"name": "host", "hostPath": {"path": "/var/lib/kubelet/plugins/d"}},
            {"name": "own", "emptyDir": {}},
            {"name": "config", "configMap": {}},
        ]);
        let containers = json!([{"name": "plugin", "volumeMounts": mounts}]);
        let pod = json!({"metadata": {"uid": "u"}, "spec": {"containers": containers, "volumes": volumes}});
        let plugin = Plugin {
            selector: String::new(),
            container: container.to_owned(),
            socket: socket.into(),
        };
        let found = socket_on_the_node(&pod, &plugin);
        let found = found.map_or_else(|it| it.to_string(), |it| it.display().to_string());
        assert!(found.contains(expected), "{found}");
    }
}

//! The privileged pods that a user's nodes are inspected through.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1;
use kube::api::AttachParams;
use kube::{Api, Client};
use plugfest_agent::on_node::{KUBELET_DIR, SHARED_DIR};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::cluster::image::ENTRYPOINT;
use crate::cluster::interface::{Installed, PROBE_ARGS, PROBE_SOCKET};
use crate::error::{Doing, Error, Result};
use crate::excerpt::last_lines;
use crate::objects::{PODS, Pod, Reason, Run};
use crate::probe::{Connect, pipe_of};
use crate::scenario::{NodeNumber, PodPhase};

const START_TIME: Duration = Duration::from_secs(300);
const BETWEEN_LOOKS: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct ProbePods {
    client: Client,
    pub namespace: String,
}

pub fn name(number: NodeNumber) -> String {
    format!("probe-{number}")
}

const KUBELET_VOLUME: &str = "kubelet";
const FINDER: &str = "kubelet-dir";

pub fn manifest(number: NodeNumber, node: &str, installed: &Installed, kubelet_dir: &str) -> Value {
    let folders = [
        (KUBELET_VOLUME, kubelet_dir),
        ("volumes", SHARED_DIR),
        ("devices", "/dev"),
        ("cgroups", "/sys/fs/cgroup"),
    ];
    let kind = |path| match path {
        SHARED_DIR => "DirectoryOrCreate",
        _ => "Directory",
    };
    let propagation = |name| match name {
        KUBELET_VOLUME => "Bidirectional",
        _ => "None",
    };
    let args = [&PROBE_ARGS[..], &["--kubelet-dir", kubelet_dir]].concat();
    let mut pod = privileged_pod(&name(number), node, installed, &args);
    pod["spec"]["containers"][0]["volumeMounts"] = json!(folders.map(|(name, path)| json!({"name": name, "mountPath": path, "mountPropagation": propagation(name)})));
    pod["spec"]["volumes"] =
        json!(folders.map(
            |(name, path)| json!({"name": name, "hostPath": {"path": path, "type": kind(path)}})
        ));
    pod
}

/// No API says where kubelet keeps its files. This pod looks where its own volume is mounted.
pub fn finder(node: &str, installed: &Installed) -> Value {
    let mut pod = privileged_pod(FINDER, node, installed, &["pause"]);
    pod["spec"]["terminationGracePeriodSeconds"] = json!(1);
    pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": FINDER, "mountPath": "/own"}]);
    pod["spec"]["volumes"] = json!([{"name": FINDER, "emptyDir": {"medium": "Memory"}}]);
    pod
}

fn privileged_pod(name: &str, node: &str, installed: &Installed, args: &[&str]) -> Value {
    json!({
        "metadata": {"name": name},
        "spec": {
            "nodeName": node,
            "hostPID": true,
            "hostNetwork": true,
            "dnsPolicy": "Default",
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "tolerations": [{"operator": "Exists"}],
            "imagePullSecrets": installed.pull_secret.iter().map(|it| json!({"name": it["metadata"]["name"]})).collect::<Value>(),
            "containers": [{
                "name": "probe",
                "image": installed.image,
                "imagePullPolicy": installed.pull_policy,
                "command": installed.internal(args),
                "securityContext": {"privileged": true, "runAsUser": 0},
                "terminationMessagePath": "/run/termination-log",
                "terminationMessagePolicy": "FallbackToLogsOnError",
            }],
        },
    })
}

/// A probe's pod is made with both.
fn image_and_node(pod: &Pod) -> Result<(&String, &String)> {
    let image = pod.spec.containers.first().map(|it| &it.image);
    let both = image.zip(pod.spec.node_name.as_ref());
    (both.ok_or("it has no container or no node")).doing(format!("read pods/{}", pod.metadata.name))
}

/// `Ok(false)` while it may yet start.
fn has_started(pod: &Pod) -> Result<bool> {
    let (image, node) = image_and_node(pod)?;
    let state = pod.status.container_statuses.first().map(|it| &it.state);
    let waiting = state.and_then(|it| it.waiting.as_ref());
    let message = |it: Option<&Reason>| it.and_then(|it| it.message.clone()).unwrap_or_default();
    let reason = waiting.and_then(|it| it.reason.as_deref());
    match (pod.status.phase, reason) {
        (PodPhase::Running, _) => Ok(true),
        (_, Some("ErrImageNeverPull")) => Err(Error::unmet(
            format!("{node} does not have our image"),
            "push it to a registry (see the Dockerfile), and name it with --image",
        )),
        (_, Some("ErrImagePull" | "ImagePullBackOff" | "InvalidImageName")) => Err(Error::unmet(
            format!("{node} cannot get the image {image}: {}", message(waiting)),
            "check --image, and --image-pull-secret",
        )),
        (PodPhase::Failed | PodPhase::Succeeded, _) => {
            let said = pod.status.message.clone().unwrap_or_default();
            let log = last_lines(&(said + &message(state.and_then(|it| it.terminated.as_ref()))));
            let what = format!("ended at once; is {image} plugfest's image?");
            Err(Error::program(format!("the probe on {node}"), what, log))
        }
        _ => Ok(false),
    }
}

impl ProbePods {
    pub fn of(run: &Run) -> Self {
        let (client, namespace) = (run.client.clone(), run.name("probes"));
        Self { client, namespace }
    }

    /// The image, kubelet's folder and the nodes of the first ones, as far as they still run.
    pub async fn running(&self) -> Result<(String, String, Vec<String>)> {
        let pods = PODS.within(&self.client, &self.namespace);
        let (mut image, mut nodes) = (String::new(), Vec::new());
        let (mut all, mut kubelet_dir) = (pods.read_all::<Pod>("").await?, KUBELET_DIR.to_owned());
        all.retain(|it| it.metadata.name != FINDER);
        for pod in all {
            if pod.status.phase != PodPhase::Running || pod.metadata.deletion_timestamp.is_some() {
                break;
            }
            let found = image_and_node(&pod)?;
            image.clone_from(found.0);
            nodes.push(found.1.clone());
            let volume = pod
                .spec
                .volumes
                .into_iter()
                .find(|it| it.name == KUBELET_VOLUME);
            kubelet_dir = volume
                .and_then(|it| it.host_path)
                .map_or(kubelet_dir, |it| it.path);
        }
        Ok((image, kubelet_dir, nodes))
    }

    /// Asks the [`finder`], and removes it.
    pub async fn kubelet_dir(&self) -> Result<String> {
        let pods = PODS.within(&self.client, &self.namespace);
        self.await_start(FINDER).await?;
        let uid = pods.need::<Pod>(FINDER).await?.metadata.uid;
        let found = self.run_in(FINDER, &["kubelet-dir", &uid]).await?;
        pods.delete(FINDER, false).await?;
        Ok(found.trim_end().to_owned())
    }

    pub async fn await_start(&self, name: &str) -> Result {
        let pods = PODS.within(&self.client, &self.namespace);
        let started = async {
            while !has_started(&pods.need(name).await?)? {
                tokio::time::sleep(BETWEEN_LOOKS).await;
            }
            Ok(())
        };
        let Ok(started) = tokio::time::timeout(START_TIME, started).await else {
            return Err(Error::unmet(
                format!("the pod {name} did not start in {START_TIME:?}"),
                "see that its node works, and that kubelet has the same folder on every node",
            ));
        };
        started
    }

    async fn exec(
        &self,
        name: &str,
        args: &[&str],
        options: AttachParams,
    ) -> Result<kube::api::AttachedProcess> {
        let command = [&[ENTRYPOINT, "internal"], args].concat();
        let pods = Api::<v1::Pod>::namespaced(self.client.clone(), &self.namespace);
        pods.exec(name, command, &options)
            .await
            .doing("run a command in the probe's pod")
    }

    /// Runs a hidden subcommand to its end.
    pub async fn run(&self, number: NodeNumber, args: &[&str]) -> Result {
        self.run_in(&name(number), args).await.map(drop)
    }

    /// Returns what it printed.
    async fn run_in(&self, name: &str, args: &[&str]) -> Result<String> {
        async fn all_of(stream: Option<impl AsyncRead + Unpin>) -> Result<String> {
            let mut text = String::new();
            if let Some(mut stream) = stream {
                (stream.read_to_string(&mut text).await).doing("read from the probe's pod")?;
            }
            Ok(text)
        }
        let mut process = self.exec(name, args, AttachParams::default()).await?;
        let status = process.take_status();
        let (printed, said) = tokio::try_join!(all_of(process.stdout()), all_of(process.stderr()))?;
        let status = futures::future::OptionFuture::from(status).await.flatten();
        if status.is_some_and(|it| it.status.as_deref() == Some("Success")) {
            return Ok(printed);
        }
        let program = format!("`{}` in {name}", args[0]);
        Err(Error::program(program, "failed", last_lines(&said)))
    }

    pub fn connector(&self, number: NodeNumber) -> Connect {
        const BUFFER: usize = 1 << 16;
        let pods = self.clone();
        Arc::new(move || {
            let pods = pods.clone();
            Box::pin(async move {
                let options = AttachParams::default()
                    .stdin(true)
                    .stderr(false)
                    .max_stdin_buf_size(BUFFER)
                    .max_stdout_buf_size(BUFFER);
                let mut relay = pods
                    .exec(&name(number), &["relay", PROBE_SOCKET], options)
                    .await?;
                let pipe = pipe_of(relay.stdout(), relay.stdin());
                tokio::spawn(relay.join());
                pipe
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[rstest::rstest]
    #[case("Pending", "ContainerCreating", "Ok(false)")]
    #[case("Running", "", "Ok(true)")]
    #[case("Pending", "ErrImagePull", "--image-pull-secret")]
    #[case("Pending", "ErrImageNeverPull", "name it with --image")]
    #[case("Failed", "", "plugfest's image?")]
    fn a_pod_that_cannot_start_is_not_waited_for(
        #[case] phase: &str,
        #[case] reason: &str,
        #[case] expected: &str,
    ) {
        let state = json!({"waiting": {"reason": reason}});
        let status = json!({"name": "probe", "ready": false, "restartCount": 0, "state": state});
        let pod = json!({
            "metadata": {"name": "p", "uid": "u", "resourceVersion": "1"},
            "spec": {"nodeName": "n", "containers": [{"name": "probe", "image": "i"}]},
            "status": {"phase": phase, "containerStatuses": [status]},
        });
        let pod = serde_json::from_value(pod).unwrap();
        let found = format!("{:?}", has_started(&pod).map_err(|it| it.to_string()));
        assert!(found.contains(expected), "{found}");
    }
}

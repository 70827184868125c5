//! The privileged pods that a user's nodes are inspected through.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1;
use kube::api::AttachParams;
use kube::{Api, Client};
use plugfest_agent::on_node::{KUBELET_DIR, SHARED_DIR};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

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

pub fn manifest(number: NodeNumber, node: &str, installed: &Installed) -> Value {
    let folders = [
        ("kubelet", KUBELET_DIR),
        ("volumes", SHARED_DIR),
        ("devices", "/dev"),
        ("cgroups", "/sys/fs/cgroup"),
    ];
    let kind = |path| match path {
        SHARED_DIR => "DirectoryOrCreate",
        _ => "Directory",
    };
    let propagation = |path| match path {
        KUBELET_DIR => "Bidirectional",
        _ => "None",
    };
    json!({
        "metadata": {"name": name(number)},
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
                "command": installed.internal(&PROBE_ARGS),
                "securityContext": {"privileged": true, "runAsUser": 0},
                "terminationMessagePath": "/run/termination-log",
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "volumeMounts": folders.map(|(name, path)| json!({"name": name, "mountPath": path, "mountPropagation": propagation(path)})),
            }],
            "volumes": folders.map(|(name, path)| json!({"name": name, "hostPath": {"path": path, "type": kind(path)}})),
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

    /// The image and the nodes of the first ones, as far as they still run.
    pub async fn running(&self) -> Result<(String, Vec<String>)> {
        let pods = PODS.within(&self.client, &self.namespace);
        let (mut image, mut nodes) = (String::new(), Vec::new());
        for pod in pods.read_all::<Pod>("").await? {
            if pod.status.phase != PodPhase::Running || pod.metadata.deletion_timestamp.is_some() {
                break;
            }
            let found = image_and_node(&pod)?;
            image.clone_from(found.0);
            nodes.push(found.1.clone());
        }
        Ok((image, nodes))
    }

    pub async fn await_start(&self, number: NodeNumber) -> Result {
        let pods = PODS.within(&self.client, &self.namespace);
        let started = async {
            while !has_started(&pods.need(&name(number)).await?)? {
                tokio::time::sleep(BETWEEN_LOOKS).await;
            }
            Ok(())
        };
        let Ok(started) = tokio::time::timeout(START_TIME, started).await else {
            return Err(Error::unmet(
                format!("the probe's pod did not start in {START_TIME:?}"),
                format!("check that kubelet keeps its files in {KUBELET_DIR}"),
            ));
        };
        started
    }

    async fn exec(
        &self,
        number: NodeNumber,
        args: &[&str],
        options: AttachParams,
    ) -> Result<kube::api::AttachedProcess> {
        let command = [&[ENTRYPOINT, "internal"], args].concat();
        let pods = Api::<v1::Pod>::namespaced(self.client.clone(), &self.namespace);
        pods.exec(&name(number), command, &options)
            .await
            .doing("run a command in the probe's pod")
    }

    /// Runs a hidden subcommand to its end.
    pub async fn run(&self, number: NodeNumber, args: &[&str]) -> Result {
        let options = AttachParams::default().stdout(false);
        let mut process = self.exec(number, args, options).await?;
        let (mut said, status) = (String::new(), process.take_status());
        if let Some(mut errors) = process.stderr() {
            (errors.read_to_string(&mut said).await).doing("read from the probe's pod")?;
        }
        let status = futures::future::OptionFuture::from(status).await.flatten();
        if status.is_some_and(|it| it.status.as_deref() == Some("Success")) {
            return Ok(());
        }
        let program = format!("`{}` in {}", args[0], name(number));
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
                let mut relay = pods.exec(number, &["relay", PROBE_SOCKET], options).await?;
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

//! The privileged pods that a user's nodes are inspected through.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::AttachParams;
use kube::{Api, Client};
use plugfest_agent::on_node::{KUBELET_DIR, SHARED_DIR};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::cluster::image::ENTRYPOINT;
use crate::cluster::interface::{Installed, PROBE_ARGS, PROBE_SOCKET};
use crate::error::{Doing, Error, Result};
use crate::excerpt::last_lines;
use crate::objects::{PODS, Run, name_of, text};
use crate::probe::{Connect, pipe_of};
use crate::scenario::NodeNumber;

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
            "imagePullSecrets": installed.pull_secret.iter().map(|it| json!({"name": name_of(it)})).collect::<Value>(),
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

/// `Ok(false)` while it may yet start.
fn has_started(pod: &Value) -> Result<bool> {
    let (state, image) = (
        &pod["status"]["containerStatuses"][0]["state"],
        text(pod, "/spec/containers/0/image"),
    );
    let (node, said) = (text(pod, "/spec/nodeName"), text(state, "/waiting/message"));
    match (text(pod, "/status/phase"), text(state, "/waiting/reason")) {
        ("Running", _) => Ok(true),
        (_, "ErrImageNeverPull") => Err(Error::unmet(
            format!("{node} does not have our image"),
            "push it to a registry (see the Dockerfile), and name it with --image",
        )),
        (_, "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName") => Err(Error::unmet(
            format!("{node} cannot get the image {image}: {said}"),
            "check --image, and --image-pull-secret",
        )),
        ("Failed" | "Succeeded", _) => {
            let log = last_lines(
                &[
                    text(pod, "/status/message"),
                    text(state, "/terminated/message"),
                ]
                .concat(),
            );
            Err(Error::program(
                format!("the probe on {node}"),
                format!("ended at once; is {image} plugfest's image?"),
                log,
            ))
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
        let pods = PODS.within(&self.client, &self.namespace).list("").await?.0;
        let runs = |pod: &&Value| {
            pod["status"]["phase"] == "Running"
                && text(pod, "/metadata/deletionTimestamp").is_empty()
        };
        let pods: Vec<_> = pods.iter().take_while(runs).collect();
        let image = pods
            .first()
            .map(|pod| text(pod, "/spec/containers/0/image").to_owned());
        let nodes = pods
            .iter()
            .map(|pod| text(pod, "/spec/nodeName").to_owned());
        Ok((image.unwrap_or_default(), nodes.collect()))
    }

    pub async fn await_start(&self, number: NodeNumber) -> Result {
        let pods = PODS.within(&self.client, &self.namespace);
        let started = async {
            while !has_started(&pods.get(&name(number)).await?.unwrap_or_default())? {
                tokio::time::sleep(BETWEEN_LOOKS).await;
            }
            Ok(())
        };
        let late = |_| {
            Error::unmet(
                format!("the probe's pod did not start in {START_TIME:?}"),
                format!("check that kubelet keeps its files in {KUBELET_DIR}"),
            )
        };
        tokio::time::timeout(START_TIME, started)
            .await
            .map_err(late)?
    }

    async fn exec(
        &self,
        number: NodeNumber,
        args: &[&str],
        options: AttachParams,
    ) -> Result<kube::api::AttachedProcess> {
        let command = [&[ENTRYPOINT, "internal"], args].concat();
        let pods = Api::<Pod>::namespaced(self.client.clone(), &self.namespace);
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
        let pod = json!({"status": {"phase": phase, "containerStatuses": [{"state": {"waiting": {"reason": reason}}}]}});
        let found = format!("{:?}", has_started(&pod).map_err(|it| it.to_string()));
        assert!(found.contains(expected), "{found}");
    }
}

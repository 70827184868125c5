//! Reaching a cluster's API server, and asking it what is ready.

use std::net::IpAddr;
use std::path::Path;

use kube::config::{KubeConfigOptions, Kubeconfig};

use crate::error::{Doing, Result};
use crate::objects::Node;

/// For a cluster of ours.
pub async fn config_from(kubeconfig: &Path) -> Result<kube::Config> {
    let doing = format!("use {}", kubeconfig.display());
    let kubeconfig = Kubeconfig::read_from(kubeconfig).doing(&doing)?;
    config_of(kubeconfig, None).await.doing(doing)
}

pub async fn client_from(kubeconfig: &Path) -> Result<kube::Client> {
    let client = kube::Client::try_from(config_from(kubeconfig).await?);
    client.doing(format!("use {}", kubeconfig.display()))
}

/// As in kubectl, the proxy variables do not apply to a server on loopback, where all of ours are.
pub async fn config_of(
    mut kubeconfig: Kubeconfig,
    context: Option<String>,
) -> Result<kube::Config, kube::config::KubeconfigError> {
    // Given any proxy, kube does not read the variables, which it might fail to parse.
    const NO_PROXY: &str = "direct.invalid";
    for cluster in (kubeconfig.clusters.iter_mut()).filter_map(|it| it.cluster.as_mut()) {
        if cluster.server.as_deref().is_some_and(is_on_loopback) {
            cluster.proxy_url.get_or_insert(NO_PROXY.to_owned());
        }
    }
    let options = KubeConfigOptions {
        context,
        ..Default::default()
    };
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await?;
    config.proxy_url.take_if(|it| it.host() == Some(NO_PROXY));
    Ok(config)
}

fn is_on_loopback(url: &str) -> bool {
    let url = url.parse::<http::Uri>().unwrap_or_default();
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback())
}

pub async fn api_is_ready(client: &kube::Client) -> Result {
    let request = http::Request::get("/readyz").body(Vec::new());
    let answer = client.request_text(request.doing("ask the API server")?);
    (answer.await.map(drop)).doing("ask whether the API server is ready")
}

pub fn kubelet_is_ready(node: &Node) -> Result {
    match node.status.conditions.get("Ready") {
        Some(ready) if ready.status == "True" => Ok(()),
        Some(ready) => unusable(node, ready.message.as_deref().unwrap_or("it is not ready")),
        None => unusable(node, "it has not reported"),
    }
}

/// A node keeps its taint for a moment after it is Ready.
pub fn node_is_ready(node: &Node) -> Result {
    kubelet_is_ready(node)?;
    let mut taints = node.spec.taints.iter();
    match taints.find(|it| it.effect != "PreferNoSchedule") {
        Some(taint) => unusable(node, &format!("it has the taint {}", taint.key)),
        None => Ok(()),
    }
}

fn unusable(node: &Node, why: &str) -> Result {
    Err(why).doing(format!("use node {}", node.metadata.name))
}

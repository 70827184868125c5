//! Tells the runs that were killed from those that are alive.

use kube::{Client, Config};

use super::Existing;
use crate::console::mention;
use crate::error::{Error, Result};
use crate::objects::{HEARTBEAT, NAMESPACES, PODS, Run, text, version_of};
use crate::progress::activity;

impl Existing {
    /// Nothing if that run is alive. It has its probes if those still run.
    pub async fn if_abandoned(
        context: &str,
        client: &Client,
        config: &Config,
        id: String,
    ) -> Result<Option<Self>> {
        let _watching = activity("seeing which runs are alive");
        let run = Run {
            client: client.clone(),
            id: id.clone(),
        };
        let namespace = run.name("probes");
        let pulse = || async {
            let namespaces = NAMESPACES.all(client).list(&run.selector()).await?.0;
            let active = namespaces
                .iter()
                .filter(|it| it["status"]["phase"] == "Active");
            Ok::<_, Error>(active.map(version_of).max())
        };
        let before = pulse().await?;
        tokio::time::sleep(HEARTBEAT * 4).await;
        if pulse().await? > before {
            mention(format_args!("run {id} is alive, so it is left alone"));
            return Ok(None);
        }
        let pods = PODS.within(client, &namespace).list("").await?.0;
        let pods: Vec<_> = pods
            .iter()
            .take_while(|pod| {
                pod["status"]["phase"] == "Running"
                    && text(pod, "/metadata/deletionTimestamp").is_empty()
            })
            .collect();
        let image = pods
            .first()
            .map(|pod| text(pod, "/spec/containers/0/image").to_owned())
            .unwrap_or_default();
        let installed = super::in_probe_pods(image, "IfNotPresent");
        let nodes = pods
            .iter()
            .map(|pod| text(pod, "/spec/nodeName").to_owned())
            .collect();
        Self::new(context, client.clone(), config, id, nodes, installed)
            .await
            .map(Some)
    }
}

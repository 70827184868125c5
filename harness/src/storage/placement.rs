//! Where a driver is that the cluster has already.

use super::classes;
use super::nodes::CsiNode;
use super::spec::{Source, Spec};
use crate::cluster::Placement;
use crate::error::Result;
use crate::objects::{CSI_NODES, PODS, Pod};

pub async fn placement(spec: &Spec, client: kube::Client) -> Result<Placement> {
    let Source::Deployed(given) = &spec.source else {
        return Ok(Placement::default());
    };
    let mut placement = Placement::default();
    if let Some(pods) = given.pods.as_ref().filter(|_| given.manifests.is_empty()) {
        let objects = PODS.within(&client, &pods.namespace);
        let nodes =
            |pods: Vec<Pod>| Vec::from_iter(pods.into_iter().flat_map(|it| it.spec.node_name));
        placement.controllers = nodes(objects.read_all(&pods.controller.selector).await?);
        placement.served = nodes(objects.read_all(&pods.node.selector).await?);
    } else if given.manifests.is_empty() {
        let templates = classes::templates(&client, &spec.classes, &Default::default()).await?;
        let driver = classes::driver_name(&templates, [spec.name.as_deref(), None])?;
        let mut all: Vec<CsiNode> = CSI_NODES.all(&client).read_all("").await?;
        all.retain(|it| it.entry_for(driver).is_some());
        placement.served = all.into_iter().map(|it| it.metadata.name).collect();
    }
    Ok(placement)
}

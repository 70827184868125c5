//! Where a driver is that the cluster has already.

use super::spec::{Source, Spec};
use super::{classes, nodes, pods};
use crate::cluster::Placement;
use crate::error::Result;
use crate::objects::{CSI_NODES, name_of};

pub async fn placement(spec: &Spec, client: kube::Client) -> Result<Placement> {
    let Source::Deployed(given) = &spec.source else {
        return Ok(Placement::default());
    };
    let mut placement = Placement::default();
    if let Some(pods) = given.pods.as_ref().filter(|_| given.manifests.is_empty()) {
        placement.controllers = pods::nodes_of(&client, pods, &pods.controller).await?;
        placement.served = pods::nodes_of(&client, pods, &pods.node).await?;
    } else if given.manifests.is_empty() {
        let models = classes::models(&client, &spec.classes, &Default::default()).await?;
        let driver = classes::driver_name(&models, [spec.name.as_deref(), None])?;
        let all = CSI_NODES.all(&client).list("").await?.0;
        let served = all
            .iter()
            .filter(|it| nodes::entry_for(it, driver).is_some());
        placement.served = served.map(|it| name_of(it).to_owned()).collect();
    }
    Ok(placement)
}

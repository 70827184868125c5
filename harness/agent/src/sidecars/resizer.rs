//! Expands a claim's volume in the controller, and leaves the node's part to kubelet.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::Patch;
use kube::{Api, ResourceExt};
use plugfest_fixtures::csi::{CapacityRange, ControllerExpandRequest};
use serde_json::json;

use super::api::Clients;
use super::expansion::{self, Stage};
use super::failure::{Failure, Outcome, Refusal};
use super::{capability, volume};

const FAILED: &str = "VolumeResizeFailed";

pub async fn resize(clients: &Clients, namespace: &str, name: &str) -> Outcome {
    let claims = Api::<PersistentVolumeClaim>::namespaced(clients.client.clone(), namespace);
    let claim = claims
        .get_opt(name)
        .await
        .map_err(Failure::api("read the claim"))?;
    let Some((requested, claim)) = claim.and_then(|it| Some((expansion::due_size(&it)?, it)))
    else {
        return Ok(());
    };
    let pv = claim
        .spec
        .as_ref()
        .and_then(|it| it.volume_name.clone())
        .unwrap_or_default();
    let found: Option<PersistentVolume> = clients.find(&pv, "read the PersistentVolume").await?;
    let is_ours = |it: &PersistentVolumeSpec| volume::source(it, &clients.driver.plugin).is_ok();
    let Some(spec) = found.and_then(|it| it.spec).filter(is_ours) else {
        return Ok(());
    };
    let claim = mark(&claims, &claim, Stage::Begun, requested).await?;
    let (bytes, stage) = match expand(clients, &spec, requested).await {
        Ok(expanded) => expanded,
        Err(failure) => {
            clients.warn(&claim, FAILED, &failure).await;
            return Err(failure);
        }
    };
    let capacity =
        Patch::Merge(json!({"spec": {"capacity": {"storage": volume::quantity(bytes)}}}));
    let patched = (clients
        .all::<PersistentVolume>()
        .patch(&pv, &Default::default(), &capacity))
    .await;
    patched.map_err(Failure::api("write the PersistentVolume's capacity"))?;
    tracing::info!(volume = pv, bytes, "expanded");
    mark(&claims, &claim, stage, bytes).await.map(drop)
}

async fn expand(
    clients: &Clients,
    spec: &PersistentVolumeSpec,
    requested: i64,
) -> Outcome<(i64, Stage)> {
    let plugin = &clients.driver.plugin;
    if !plugin.expands {
        return Ok((requested, Stage::AwaitsNode));
    }
    let source = volume::source(spec, plugin)?;
    let request = ControllerExpandRequest {
        volume_id: source.volume_handle.clone(),
        capacity_range: Some(CapacityRange {
            required_bytes: requested,
            limit_bytes: 0,
        }),
        secrets: clients
            .secrets(source.controller_expand_secret_ref.as_ref())
            .await?,
        volume_capability: Some(capability::of(spec, plugin)?),
    };
    let answer = clients.driver.expand(request).await?;
    match (answer.capacity_bytes, answer.node_expansion_required) {
        (made, _) if made < requested => Err(Refusal::TooSmall { made, requested }.into()),
        (made, true) => Ok((made, Stage::AwaitsNode)),
        (made, false) => Ok((made, Stage::Done)),
    }
}

async fn mark(
    claims: &Api<PersistentVolumeClaim>,
    claim: &PersistentVolumeClaim,
    stage: Stage,
    bytes: i64,
) -> Outcome<PersistentVolumeClaim> {
    let patch = Patch::Merge(expansion::status(
        claim,
        stage,
        bytes,
        Time(Timestamp::now()),
    ));
    let patched = (claims.patch_status(&claim.name_any(), &Default::default(), &patch)).await;
    patched.map_err(Failure::api("write the claim's status"))
}

//! A stand-in for CDI. It makes a DataVolume's claim, and has a pod import a disk into it.

use kube::api::Patch;
use serde_json::json;

use super::data_volume::DataVolume;
use crate::error::Result;
use crate::history::{Change, Claim, ClaimPhase, ImportPhase, Life, World, prime_of};
use crate::objects::{CLAIMS, Object, PODS, PVS};
use crate::runner::trial::context::API_TIME;
use crate::runner::trial::summaries::SELECTED_NODE;
use crate::scenario::{Binding, Disk, Import, PodPhase};
use crate::system::until;

fn waits_for_a_consumer(it: &DataVolume) -> bool {
    it.cx.plan.volumes[&it.volume].binding == Binding::Wffc
}

async fn bound(it: &DataVolume, name: &str) -> Change<Claim> {
    let is_bound = |it: &&Change<Claim>| it.life == Life::Live && it.phase == ClaimPhase::Bound;
    it.wait(|world| world.claims.get(name).filter(is_bound).cloned())
        .await
}

/// Returns the claim's UID.
pub(super) async fn create(it: &DataVolume) -> Result<String> {
    let (all, claims, mut claim) = (it.all(), it.cx.objects(CLAIMS), it.claim.clone());
    let created = all.create(&it.manifest(json!({"blank": {}}))).await?;
    let uid = all.parse::<Object>(&created)?.metadata.uid;
    let phase = match (waits_for_a_consumer(it), it.import) {
        (false, _) => ImportPhase::Pending,
        (true, Import::IntoItsClaim) => ImportPhase::WaitForFirstConsumer,
        (true, Import::ByAPopulator) => ImportPhase::PendingPopulation,
    };
    enter(it, phase).await?;
    claim["metadata"]["ownerReferences"] = json!([
        {"apiVersion": created["apiVersion"], "kind": "DataVolume", "name": it.name, "uid": uid, "controller": true},
    ]);
    if it.import == Import::ByAPopulator {
        claim["spec"]["dataSourceRef"] =
            json!({"apiGroup": "cdi.kubevirt.io", "kind": "VolumeImportSource", "name": it.name});
    }
    let claim: Object = claims.parse(&claims.create(&claim).await?)?;
    Ok(claim.metadata.uid)
}

pub(super) async fn import(it: &DataVolume, claim_uid: &str) -> Result {
    let selected = |world: &World| {
        let node = world.claims.get(&it.name)?.node.clone();
        (!node.is_empty() || !waits_for_a_consumer(it)).then_some(node)
    };
    let node = it.wait(selected).await;
    let filled = match it.import {
        Import::IntoItsClaim => it.name.clone(),
        Import::ByAPopulator => create_prime(it, prime_of(claim_uid), &node).await?,
    };
    let pv = bound(it, &filled).await.object.pv;
    if it.import == Import::IntoItsClaim {
        enter(it, ImportPhase::PVCBound).await?;
    }
    enter(it, ImportPhase::ImportScheduled).await?;
    enter(it, ImportPhase::ImportInProgress).await?;
    it.pass_the_gate().await;
    let end = run_importer(it, &filled, &node).await?;
    if end == ImportPhase::Succeeded && it.import == Import::ByAPopulator {
        let reference = json!({"name": it.name, "uid": claim_uid, "resourceVersion": null});
        let (pvs, patch) = (it.cx.all(PVS), json!({"spec": {"claimRef": reference}}));
        until(API_TIME, || pvs.patch(&pv, Patch::Merge(&patch))).await?;
        bound(it, &it.name).await;
    }
    it.clean_up(claim_uid).await?;
    enter(it, end).await
}

async fn create_prime(it: &DataVolume, name: String, node: &str) -> Result<String> {
    let (claims, mut prime) = (it.cx.objects(CLAIMS), it.claim.clone());
    prime["metadata"]["name"] = json!(name);
    if !node.is_empty() {
        prime["metadata"]["annotations"] = json!({SELECTED_NODE: node});
    }
    until(API_TIME, || claims.ensure(&prime)).await?;
    Ok(name)
}

/// Returns the phase that its end calls for.
async fn run_importer(it: &DataVolume, claim: &str, node: &str) -> Result<ImportPhase> {
    let (cx, name) = (&it.cx, it.pod());
    let mut pod = it.pod_manifest("import", &[Disk::of(&it.volume)], true);
    pod["spec"]["nodeSelector"] = cx.env.selectors[cx.node_number(node).unwrap_or(1) - 1].clone();
    pod["spec"]["volumes"][1]["persistentVolumeClaim"]["claimName"] = json!(claim);
    let pods = cx.objects(PODS);
    until(API_TIME, || pods.ensure(&pod)).await?;
    let end = |world: &World| {
        let mut pods = world.pods.values();
        Some(pods.find(|it| it.name == name && it.has_ended())?.phase)
    };
    Ok(match it.wait(end).await {
        PodPhase::Succeeded => ImportPhase::Succeeded,
        _ => ImportPhase::Failed,
    })
}

async fn enter(it: &DataVolume, phase: ImportPhase) -> Result {
    it.record(phase);
    let ready = match phase {
        ImportPhase::Succeeded => "True",
        _ => "False",
    };
    let status = json!({"phase": phase, "conditions": [{"type": "Ready", "status": ready}]});
    let (all, patch) = (it.all(), json!({"status": status}));
    until(API_TIME, || {
        all.patch_status(&it.name, Patch::Merge(&patch))
    })
    .await
    .map(drop)
}

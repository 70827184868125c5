//! A stand-in for CDI. It makes a DataVolume's claim, and has a pod import a disk into it.
//!
//! What is imported is a guest's label and marks, over the whole disk. So each guest that gets the
//! disk verifies the import.

use std::sync::Arc;

use kube::api::Patch;
use plugfest_contract::layout::{IMPORTER_ROLE, ROLE_LABEL};
use serde_json::{Value, json};

use super::context::{API_TIME, Context};
use super::faults::Faults;
use super::guest_pod::guest_pod;
use super::summaries::SELECTED_NODE;
use crate::error::Result;
use crate::gate::Match;
use crate::history::{Change, Claim, ClaimPhase, Event, ImportPhase, Life, PRIME, World};
use crate::objects::{CLAIMS, Object, PODS, PVS};
use crate::scenario::{Binding, Consumer, Disk, Import, PodPhase};
use crate::system::until;

struct DataVolume {
    faults: Arc<Faults>,
    cx: Arc<Context>,
    volume: String,
    /// Of the DataVolume and of its claim.
    name: String,
    import: Import,
    /// The claim's manifest, before it is the DataVolume's.
    claim: Value,
}

/// Returns once the claim is there. The import goes on by itself, until it is done or the claim is deleted.
pub async fn create(faults: &Arc<Faults>, volume: &str, import: Import, claim: Value) -> Result {
    let cx = &faults.cx;
    let it = DataVolume {
        faults: faults.clone(),
        cx: cx.clone(),
        volume: volume.to_owned(),
        name: cx.plan.volumes[volume].claim.clone(),
        import,
        claim,
    };
    let uid = it.create().await?;
    cx.spawn(async move {
        let is_deleted = |world: &World| {
            let is_there = world
                .claims
                .get(&it.name)
                .is_some_and(|it| it.uid == uid && it.life == Life::Live);
            (!is_there).then_some(())
        };
        it.wait(|world| {
            world
                .claims
                .get(&it.name)
                .filter(|it| it.uid == uid)
                .map(drop)
        })
        .await;
        tokio::select! {
            imported = it.import(&uid) => imported,
            () = it.wait(is_deleted) => it.clean_up().await,
        }
    });
    Ok(())
}

impl DataVolume {
    fn waits_for_a_consumer(&self) -> bool {
        self.cx.plan.volumes[&self.volume].binding == Binding::Wffc
    }

    fn pod(&self) -> String {
        format!("importer.{}", self.name)
    }

    fn prime(&self) -> String {
        format!("{}{PRIME}", self.name)
    }

    async fn wait<T>(&self, find: impl Fn(&World) -> Option<T>) -> T {
        self.cx.history.until(|judge| find(judge.world())).await
    }

    async fn bound(&self, name: &str) -> Change<Claim> {
        let is_bound = |it: &&Change<Claim>| it.life == Life::Live && it.phase == ClaimPhase::Bound;
        self.wait(|world| world.claims.get(name).filter(is_bound).cloned())
            .await
    }

    /// Returns the claim's UID.
    async fn create(&self) -> Result<String> {
        let (cx, kind, mut claim) = (&self.cx, self.cx.kinds().data_volumes, self.claim.clone());
        let (all, claims) = (cx.objects(kind), cx.objects(CLAIMS));
        let mut manifest = cx.env.probed.run.named(&self.name);
        (manifest["apiVersion"], manifest["kind"]) = (json!(kind.0), json!("DataVolume"));
        manifest["spec"] = json!({"source": {"blank": {}}, "pvc": claim["spec"]});
        let uid = all
            .parse::<Object>(&all.create(&manifest).await?)?
            .metadata
            .uid;
        self.enter(match (self.waits_for_a_consumer(), self.import) {
            (false, _) => ImportPhase::Pending,
            (true, Import::IntoItsClaim) => ImportPhase::WaitForFirstConsumer,
            (true, Import::ByAPopulator) => ImportPhase::PendingPopulation,
        })
        .await?;
        claim["metadata"]["ownerReferences"] = json!([
            {"apiVersion": kind.0, "kind": "DataVolume", "name": self.name, "uid": uid, "controller": true},
        ]);
        if self.import == Import::ByAPopulator {
            claim["spec"]["dataSourceRef"] = json!({"apiGroup": "cdi.kubevirt.io", "kind": "VolumeImportSource", "name": self.name});
        }
        Ok(claims
            .parse::<Object>(&claims.create(&claim).await?)?
            .metadata
            .uid)
    }

    async fn import(&self, claim_uid: &str) -> Result {
        let selected = |world: &World| {
            let node = world.claims.get(&self.name)?.node.clone();
            (!node.is_empty() || !self.waits_for_a_consumer()).then_some(node)
        };
        let node = self.wait(selected).await;
        let filled = match self.import {
            Import::IntoItsClaim => self.name.clone(),
            Import::ByAPopulator => self.create_prime(&node).await?,
        };
        let pv = self.bound(&filled).await.object.pv;
        if self.import == Import::IntoItsClaim {
            self.enter(ImportPhase::PVCBound).await?;
        }
        self.enter(ImportPhase::ImportScheduled).await?;
        self.enter(ImportPhase::ImportInProgress).await?;
        if let Some(mut hit) = self.faults.gates.hit_by(&Match::Importing(&self.volume)) {
            let (gate, what) = (
                hit.gate.name.clone(),
                format!("the import of volume {}", self.volume),
            );
            self.cx.history.record(Event::Hit { gate, what });
            hit.released().await;
        }
        let end = self.run_importer(&filled, &node).await?;
        if end == ImportPhase::Succeeded && self.import == Import::ByAPopulator {
            let reference = json!({"name": self.name, "uid": claim_uid, "resourceVersion": null});
            let (pvs, patch) = (self.cx.all(PVS), json!({"spec": {"claimRef": reference}}));
            until(API_TIME, || pvs.patch(&pv, Patch::Merge(&patch))).await?;
            self.bound(&self.name).await;
        }
        self.clean_up().await?;
        self.enter(end).await
    }

    async fn create_prime(&self, node: &str) -> Result<String> {
        let (claims, mut prime) = (self.cx.objects(CLAIMS), self.claim.clone());
        prime["metadata"]["name"] = json!(self.prime());
        if !node.is_empty() {
            prime["metadata"]["annotations"] = json!({SELECTED_NODE: node});
        }
        until(API_TIME, || claims.ensure(&prime))
            .await
            .map(|_| self.prime())
    }

    /// Returns the phase that its end calls for.
    async fn run_importer(&self, claim: &str, node: &str) -> Result<ImportPhase> {
        let (cx, name) = (&self.cx, self.pod());
        // It makes no numbered write, and needs only the number of the regions.
        let region = cx.region(&Consumer::Pod(name.clone()), 0);
        let mut pod = guest_pod(cx, "import", &region, &[Disk::of(&self.volume)], &[], true);
        pod["metadata"] = json!({"name": name, "labels": {ROLE_LABEL: IMPORTER_ROLE}});
        pod["spec"]["nodeSelector"] =
            cx.env.selectors[cx.node_number(node).unwrap_or(1) - 1].clone();
        pod["spec"]["tolerations"] = json!([{"operator": "Exists", "effect": "NoSchedule"}]);
        pod["spec"]["volumes"][1]["persistentVolumeClaim"]["claimName"] = json!(claim);
        let (pods, pod) = (cx.objects(PODS), cx.env.probed.run.label(pod));
        until(API_TIME, || pods.ensure(&pod)).await?;
        let end = |world: &World| {
            Some(
                world
                    .pods
                    .values()
                    .find(|it| it.name == name && it.has_ended())?
                    .phase,
            )
        };
        Ok(match self.wait(end).await {
            PodPhase::Succeeded => ImportPhase::Succeeded,
            _ => ImportPhase::Failed,
        })
    }

    async fn clean_up(&self) -> Result {
        let (pod, prime) = (self.pod(), self.prime());
        let (pods, claims) = (self.cx.objects(PODS), self.cx.objects(CLAIMS));
        until(API_TIME, || pods.delete(&pod, false)).await?;
        until(API_TIME, || claims.delete(&prime, false)).await
    }

    async fn enter(&self, phase: ImportPhase) -> Result {
        let (cx, volume) = (&self.cx, self.volume.clone());
        cx.history.record(Event::Import { volume, phase });
        let ready = if phase == ImportPhase::Succeeded {
            "True"
        } else {
            "False"
        };
        let patch =
            json!({"status": {"phase": phase, "conditions": [{"type": "Ready", "status": ready}]}});
        let all = cx.objects(cx.kinds().data_volumes);
        until(API_TIME, || all.patch_status(&self.name, &patch))
            .await
            .map(drop)
    }
}

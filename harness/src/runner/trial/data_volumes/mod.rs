//! Makes a trial's DataVolumes, for the cluster's CDI or else for a stand-in.
//!
//! What is imported is a guest's label and marks. So each guest that gets the disk verifies the import.

mod cdi;
mod stand_in;

use std::sync::Arc;

use plugfest_contract::layout::{IMPORTER_ROLE, ROLE_LABEL};
use serde_json::{Value, json};

use super::context::{API_TIME, Context};
use super::faults::Faults;
use super::guest_pod::guest_pod;
use crate::error::Result;
use crate::gate::Match;
use crate::history::{Event, ImportPhase, Life, World, prime_of};
use crate::objects::{CLAIMS, Objects, PODS};
use crate::scenario::{Consumer, Disk, Import};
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
    let has_cdi = cx.env.implementation.has_cdi;
    let uid = match has_cdi {
        true => cdi::create(&it).await?,
        false => stand_in::create(&it).await?,
    };
    cx.spawn(async move {
        let life = |world: &World| Some(world.claims.get(&it.name).filter(|it| it.uid == uid)?.life);
        it.wait(life).await;
        let import = async {
            match has_cdi {
                true => cdi::follow(&it).await,
                false => stand_in::import(&it, &uid).await,
            }
        };
        tokio::select! {
            imported = import => imported,
            () = it.wait(|world| (life(world) != Some(Life::Live)).then_some(())) => it.clean_up(&uid).await,
        }
    });
    Ok(())
}

impl DataVolume {
    fn all(&self) -> Objects {
        self.cx.objects(self.cx.kinds().data_volumes)
    }

    fn manifest(&self, source: Value) -> Value {
        let mut manifest = self.cx.env.probed.run.named(&self.name);
        manifest["apiVersion"] = json!(self.cx.kinds().data_volumes.0);
        manifest["kind"] = json!("DataVolume");
        manifest["spec"] = json!({"source": source, "pvc": self.claim["spec"]});
        manifest
    }

    /// The name of ours, which has the image.
    fn pod(&self) -> String {
        format!("importer.{}", self.name)
    }

    fn pod_manifest(&self, program: &str, disks: &[Disk], fill: bool) -> Value {
        // It makes no numbered write, and needs only the number of the regions.
        let region = self.cx.region(&Consumer::Pod(self.pod()), 0);
        let mut pod = guest_pod(&self.cx, program, &region, disks, &[], fill);
        pod["metadata"] = json!({"name": self.pod(), "labels": {ROLE_LABEL: IMPORTER_ROLE}});
        pod["spec"]["tolerations"] = json!([{"operator": "Exists", "effect": "NoSchedule"}]);
        self.cx.env.probed.run.label(pod)
    }

    async fn wait<T>(&self, find: impl Fn(&World) -> Option<T>) -> T {
        self.cx.history.until(|judge| find(judge.world())).await
    }

    fn record(&self, phase: ImportPhase) {
        let volume = self.volume.clone();
        self.cx.history.record(Event::Import { volume, phase });
    }

    async fn pass_the_gate(&self) {
        if let Some(mut hit) = self.faults.gates.hit_by(&Match::Importing(&self.volume)) {
            let gate = hit.gate.name.clone();
            let what = format!("the import of volume {}", self.volume);
            self.cx.history.record(Event::Hit { gate, what });
            hit.released().await;
        }
    }

    async fn delete_pod(&self) -> Result {
        let (pod, pods) = (self.pod(), self.cx.objects(PODS));
        until(API_TIME, || pods.delete(&pod, false)).await
    }

    async fn clean_up(&self, claim_uid: &str) -> Result {
        self.delete_pod().await?;
        let (prime, claims) = (prime_of(claim_uid), self.cx.objects(CLAIMS));
        until(API_TIME, || claims.delete(&prime, false)).await
    }
}

//! What an import needs, whoever does it.

use std::sync::Arc;

use plugfest_contract::layout::{IMPORTER_ROLE, ROLE_LABEL};
use serde_json::{Value, json};

use crate::error::Result;
use crate::gate::Match;
use crate::history::{Event, ImportPhase, World, prime_of};
use crate::objects::{CLAIMS, Objects, PODS};
use crate::runner::trial::context::{API_TIME, Context};
use crate::runner::trial::faults::Faults;
use crate::runner::trial::guest_pod::guest_pod;
use crate::scenario::{Consumer, Disk, Import};
use crate::system::until;

pub(super) struct DataVolume {
    pub faults: Arc<Faults>,
    pub cx: Arc<Context>,
    pub volume: String,
    /// Of the DataVolume and of its claim.
    pub name: String,
    pub import: Import,
    /// The claim's manifest, before it is the DataVolume's.
    pub claim: Value,
}

impl DataVolume {
    pub fn all(&self) -> Objects {
        self.cx.objects(self.cx.kinds().data_volumes)
    }

    pub fn manifest(&self, source: Value) -> Value {
        let mut manifest = self.cx.env.probed.run.named(&self.name);
        manifest["apiVersion"] = json!(self.cx.kinds().data_volumes.0);
        manifest["kind"] = json!("DataVolume");
        manifest["spec"] = json!({"source": source, "pvc": self.claim["spec"]});
        manifest
    }

    /// The name of ours, which has the image.
    pub fn pod(&self) -> String {
        format!("importer.{}", self.name)
    }

    pub fn pod_manifest(&self, program: &str, disks: &[Disk], fill: bool) -> Value {
        // It makes no numbered write, and needs only the number of the regions.
        let region = self.cx.region(&Consumer::Pod(self.pod()), 0);
        let mut pod = guest_pod(&self.cx, program, &region, disks, &[], fill);
        pod["metadata"] = json!({"name": self.pod(), "labels": {ROLE_LABEL: IMPORTER_ROLE}});
        pod["spec"]["tolerations"] = json!([{"operator": "Exists", "effect": "NoSchedule"}]);
        self.cx.env.probed.run.label(pod)
    }

    pub async fn wait<T>(&self, find: impl Fn(&World) -> Option<T>) -> T {
        self.cx.history.until(|judge| find(judge.world())).await
    }

    pub fn record(&self, phase: ImportPhase) {
        let volume = self.volume.clone();
        self.cx.history.record(Event::Import { volume, phase });
    }

    pub async fn pass_the_gate(&self) {
        if let Some(mut hit) = self.faults.gates.hit_by(&Match::Importing(&self.volume)) {
            let gate = hit.gate.name.clone();
            let what = format!("the import of volume {}", self.volume);
            self.cx.history.record(Event::Hit { gate, what });
            hit.released().await;
        }
    }

    pub async fn delete_pod(&self) -> Result {
        let (pod, pods) = (self.pod(), self.cx.objects(PODS));
        until(API_TIME, || pods.delete(&pod, false)).await
    }

    pub async fn clean_up(&self, claim_uid: &str) -> Result {
        self.delete_pod().await?;
        let (prime, claims) = (prime_of(claim_uid), self.cx.objects(CLAIMS));
        until(API_TIME, || claims.delete(&prime, false)).await
    }
}

//! What a trial's `contract` steps may have made. No PV stands for these, so nothing else removes them.

use std::collections::BTreeMap;

use plugfest_fixtures::csi::{CreateVolumeRequest, CreateVolumeResponse};

use super::endpoint::Reply;
use crate::history::LeakedVolume;

#[derive(Default)]
pub struct OwnVolumes {
    /// By id.
    pub made: BTreeMap<String, LeakedVolume>,
    /// By name, the requests that have had no sure answer.
    pub asked: BTreeMap<String, CreateVolumeRequest>,
}

impl OwnVolumes {
    pub fn note(&mut self, name: &str, reply: &Reply<CreateVolumeResponse>) {
        if !reply.code.is_uncertain() {
            self.asked.remove(name);
        }
        let id = reply.response.volume.as_ref().map(|it| &it.volume_id);
        if let Some(id) = id.filter(|it| !it.is_empty()) {
            (self.made.entry(id.clone())).or_insert_with(|| LeakedVolume::of_handle(id.clone()));
        }
    }

    pub fn all(&self) -> Vec<LeakedVolume> {
        let unsure = self.asked.keys().map(|name| LeakedVolume {
            name: name.clone(),
            ..Default::default()
        });
        self.made.values().cloned().chain(unsure).collect()
    }
}

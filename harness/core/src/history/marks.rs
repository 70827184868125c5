//! What tells a trial's paths on a node from everyone else's.

use sha2::{Digest, Sha256};

use super::world::World;

/// A short name, such as a number, would be found in paths that have nothing to do with it.
pub fn is_distinctive(name: &str) -> bool {
    name.len() >= 12
}

/// kubelet names a staging path after the PV, or from 1.24 after a hash of the handle.
fn marks_of(pv: &str, handle: &str) -> Vec<String> {
    let mut marks = vec![format!("/{pv}"), hex::encode(Sha256::digest(handle))];
    marks.extend(is_distinctive(handle).then(|| handle.to_owned()));
    marks
}

impl World {
    /// Of the PVs that share a mark, the one with the first name stands for it.
    pub(super) fn add_marks(&mut self, pv: &str, handle: &str) {
        for mark in marks_of(pv, handle) {
            let first = self.pvs_by_mark.entry(&mark).or_insert(pv.to_owned());
            *first = pv.min(first).to_owned();
        }
    }

    pub fn handle_in(&self, path: &str) -> Option<&str> {
        let pv = self.pvs_by_mark.within(path).map(|it| it.1).min()?;
        Some(self.handle_of_pv(pv))
    }

    pub fn marks(&self) -> Vec<String> {
        let volumes = self.pvs_by_mark.all();
        volumes.chain(self.all_pods.keys()).cloned().collect()
    }
}

//! What tells a trial's paths on a node from everyone else's.

use sha2::{Digest, Sha256};

use super::world::World;

/// A short name, such as a number, would be found in paths that have nothing to do with it.
pub fn is_distinctive(name: &str) -> bool {
    name.len() >= 12
}

/// kubelet names a staging path after the PV, or from 1.24 after a hash of the handle.
pub(super) fn marks_of(pv: &str, handle: &str) -> Vec<String> {
    let mut marks = vec![format!("/{pv}"), hex::encode(Sha256::digest(handle))];
    marks.extend(is_distinctive(handle).then(|| handle.to_owned()));
    marks
}

impl World {
    pub fn handle_in(&self, path: &str) -> Option<&str> {
        let mut pvs = self.marks_by_pv.iter();
        let (pv, _) = pvs.find(|(_, marks)| marks.iter().any(|it| path.contains(it)))?;
        Some(self.handle_of_pv(pv))
    }

    pub fn marks(&self) -> Vec<String> {
        let volumes = self.marks_by_pv.values().flatten();
        volumes.chain(self.all_pods.keys()).cloned().collect()
    }
}

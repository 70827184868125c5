//! When a single disk is owed its plug or its unplug, whatever becomes of the others.

use super::world::World;
use crate::scenario::{Consumer, CsiMethod, Point};

impl World {
    /// Nothing that the scenario has done is in this volume's own way. A fault on another volume is
    /// not, and neither are later requests.
    pub fn owes_progress(&self, vm: &Consumer, volume: &str) -> bool {
        let spares_it = |point: &Option<Point>| match point {
            Some(Point::Importing(other)) => other != volume,
            // Each new attachment pod has the disks that stay published again.
            Some(Point::Csi {
                method,
                volume: Some(other),
                ..
            }) => {
                let is_in_use = self.sessions.values().any(|it| it.volume == *other);
                other != volume && !(*method == CsiMethod::NodePublishVolume && is_in_use)
            }
            _ => false,
        };
        // A claim that is being deleted cannot go into a new pod, and so keeps its old one.
        let mut own = self.sessions.values().filter(|it| it.consumer == *vm);
        self.desired.down.is_empty()
            && self.desired.dead_nodes.is_empty()
            && self.gates.in_force.values().all(spares_it)
            && self.runs(vm).is_ok()
            && !self.is_moving(vm)
            && !self.is_unusable(volume)
            && self.desired.users(volume).count() <= 1
            && own.all(|it| !self.is_unusable(&it.volume))
    }
}

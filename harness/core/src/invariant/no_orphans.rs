//! `no-orphans`.

use super::check::{Breaches, Check};
use crate::history::{Event, World};

#[derive(Default)]
pub(super) struct NoOrphans;

impl Check for NoOrphans {
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches) {
        match event {
            // While a change is stuck, what it would replace is rightly still there.
            Event::Rest { .. } if world.shortfalls().is_empty() => {}
            Event::Cleaned {} => {}
            _ => return,
        }
        for orphan in world.orphans() {
            breaches.add(orphan.volume.as_deref(), orphan.detail);
        }
    }
}

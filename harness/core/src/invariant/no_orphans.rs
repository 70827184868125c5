//! `no-orphans`.

use std::collections::BTreeSet;

use super::check::{Breaches, Check};
use crate::history::{Attachment, Change, Detail, Event, Life, World};

#[derive(Default)]
pub(super) struct NoOrphans;

impl Check for NoOrphans {
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches) {
        match event {
            // While a change is stuck, what it would replace is rightly still there.
            Event::Rest { .. } if !world.shortfalls().is_empty() => {}
            Event::Rest { .. } | Event::Cleaned {} => {
                for orphan in world.orphans() {
                    breaches.add(orphan.volume.as_deref(), orphan.detail);
                }
            }
            Event::Backend { entries } => {
                for it in world.overdue_volumes(entries) {
                    breaches.add(it.volume.as_deref(), it.detail);
                }
            }
            Event::Attachment(new) if !world.attachments.contains_key(&new.name) => {
                limit(world, new, breaches)
            }
            _ => {}
        }
    }
}

/// Only this trial's attachments are known. Trials share the limit out among themselves.
fn limit(world: &World, new: &Change<Attachment>, breaches: &mut Breaches) {
    let handle = |it: &Attachment| world.volumes.handle_of_pv(&it.pv);
    // The end of one that the driver has detached may be on its way.
    let counts = |it: &&Change<Attachment>| {
        let held = world
            .ledger
            .held
            .get(&(handle(it).to_owned(), it.node.clone()));
        it.node == new.node && (it.life == Life::Live || held.is_some_and(|it| it.attached))
    };
    let Some(limit) = world.header.driver.limit else {
        return;
    };
    let all = world.attachments.values().chain([new]).filter(counts);
    let count = BTreeSet::from_iter(all.map(|it| handle(it))).len();
    if count > limit {
        let (volume, node) = (world.volumes.of_handle(handle(new)), new.node.clone());
        breaches.add(volume, Detail::OverAttachLimit { node, count, limit });
    }
}

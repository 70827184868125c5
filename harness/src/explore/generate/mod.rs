//! Makes up scenarios.
//!
//! A scenario is some VMs and volumes, and a few episodes. Each episode lifts its own faults
//! before it ends, and waits for nothing while they last that they could hold up.

mod builder;
mod changes;
mod dice;
mod faults;
mod growth;
mod moves;
mod neighbours;
mod nodes;

use std::collections::BTreeSet;

use serde_json::json;

use self::builder::Builder;
pub use self::builder::MOST_NODES;
use self::dice::Dice;
use super::case::Case;
use super::draft::Draft;
use crate::error::Result;
use crate::scenario::{Action, Component};

pub struct Generator {
    pub seed: u32,
    /// Those that may be crashed or gated.
    pub components: BTreeSet<Component>,
}

impl Generator {
    /// It depends on nothing but the generator and the number: not on the cluster, nor on earlier runs.
    pub(super) fn case(&self, number: usize) -> Result<Case> {
        let seed = self.seed;
        let dice = Dice::new((u64::from(seed) << 32) ^ number as u64);
        let mut draft = make_up(Builder::new(dice, &self.components));
        let description = format!("Scenario {number} of seed {seed} breaks no invariant.");
        draft.head.insert("description".into(), json!(description));
        Ok(Case::new(&format!("random::{seed}-{number}"), draft)?)
    }

    pub fn text(&self, number: usize) -> Result<String> {
        Ok(self.case(number)?.text().to_owned())
    }
}

fn make_up(mut it: Builder) -> Draft {
    if it.dice.chance(80) {
        changes::plug_several(&mut it);
    }
    for _ in 0..it.dice.between(2, 4) {
        episode(&mut it);
    }
    if !(it.draft.items.iter()).any(|it| matches!(it.action, Action::Plug { .. })) {
        changes::one(&mut it, true);
    }
    let mut draft = it.draft.numbered();
    let mut unused = draft.names("volumes");
    unused.retain(|it| !draft.uses(it));
    if let Some(volumes) = draft.head["volumes"].as_object_mut() {
        volumes.retain(|name, _| !unused.contains(name));
    }
    draft
}

fn episode(it: &mut Builder) {
    type Episode = fn(&mut Builder) -> Option<()>;
    let episodes: [(usize, Episode); 22] = [
        (14, |it| changes::one(it, true)),
        (8, changes::flurry),
        (30, faults::gated_change),
        (12, faults::outage),
        (10, faults::stale_view),
        (10, faults::damage),
        (5, changes::delete_attachment_pod),
        (4, changes::restart_vm),
        (3, changes::visit_of_a_pod),
        (3, faults::renew_claim),
        (6, changes::side_by_side),
        (2, changes::refusal),
        (12, neighbours::stuck_neighbour),
        (5, neighbours::import),
        (30, neighbours::trade),
        (30, moves::migration),
        (50, moves::held_migration),
        (10, moves::drain),
        (10, growth::resize),
        (50, nodes::reboot),
        (30, nodes::failover),
        (30, nodes::partition),
    ];
    // One that does not fit the VMs or their state gives up before it has written a step.
    for _ in 0..20 {
        let episode = it.dice.weighted(episodes);
        if episode.and_then(|episode| episode(it)).is_some() {
            return;
        }
    }
}

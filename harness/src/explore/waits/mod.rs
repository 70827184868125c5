//! Which of a scenario's waits a correct system must end.
//!
//! A person who writes a wait knows why it must end. Once a program has added a fault or taken a step
//! away, nobody does: without its `restart`, any scenario times out. So a time-out counts only where
//! this model, which errs on the side of doubt, finds nothing in the wait's way.

mod conditions;
mod model;
mod noted;
mod obstacles;

use std::collections::BTreeSet;

use self::model::Model;
pub use self::noted::Waits;
use self::obstacles::State;
pub use self::obstacles::WaitExpectation;
use crate::scenario::{AccessMode, Action, Consumer, Desired, Feature, Intent, Plan, Step};

impl Waits {
    pub fn of(plan: &Plan) -> Self {
        let has_a_limit = plan.needs.features.contains(&Feature::VolumeLimit);
        let has_twins = plan.volumes.values().any(|it| it.same_disk_as.is_some());
        let mut state = State {
            plan,
            desired: Desired::new(&plan.volumes),
            ever_wanted: BTreeSet::new(),
            deleted: BTreeSet::new(),
            has_reused_a_name: false,
            has_spoilt_a_migration: false,
            is_failing_over: false,
            is_obscure: has_a_limit || has_twins,
            may_lose_power: obstacles::may_lose_power(plan),
            has_a_claim_for_one_pod: (plan.volumes.values())
                .any(|it| it.access_mode == AccessMode::ReadWriteOncePod),
            is_contended: false,
            is_stranded: false,
        };
        let comes_back = |it: &Consumer| {
            !Intent::after_the_loss_of(it, &plan.vms, |it| it.to_string()).is_empty()
        };
        let is_temporary = |it: &&Step| {
            matches!(
                it.action,
                Action::Plug { persist: false, .. } | Action::Unplug { persist: false, .. }
            )
        };
        state.is_obscure |= state.may_lose_power
            && (!plan.consumers.iter().all(comes_back)
                || plan.all_steps().iter().any(is_temporary));
        let (seen, waits) = Default::default();
        let mut model = Model { state, seen, waits };
        plan.steps.iter().for_each(|step| model.take(step));
        model.waits
    }
}

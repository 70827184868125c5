//! The tags that say which of the built-in scenarios judge a driver.

use super::built_in;
use crate::scenario::{Mode, Plan};

const PROFILES: [&str; 9] = [
    "basic",
    "handover",
    "crash-recovery",
    "lost-replies",
    "multi-node",
    "contract",
    "migration",
    "node-loss",
    "expansion",
];

fn profiles_of(plan: &Plan) -> Vec<&str> {
    let tags = plan.tags.iter().map(String::as_str);
    tags.filter(|tag| PROFILES.contains(tag)).collect()
}

#[test]
fn a_scenario_has_at_most_one_profile_and_none_if_it_is_known_to_fail() {
    for plan in built_in() {
        let most = usize::from(plan.known_failures.is_empty());
        assert!(profiles_of(&plan).len() <= most, "{}", plan.name);
    }
}

#[test]
fn each_profile_has_a_trial_for_a_driver_with_one_mode_and_no_feature() {
    let plans = built_in();
    for mode in [Mode::Block, Mode::Filesystem] {
        let can_run = |plan: &&Plan| {
            plan.needs.features.is_empty() && plan.volumes.values().all(|it| it.mode == mode)
        };
        let tested: Vec<_> = plans.iter().filter(can_run).flat_map(profiles_of).collect();
        // Each of these is about a feature.
        for profile in PROFILES
            .into_iter()
            .filter(|it| !["migration", "expansion"].contains(it))
        {
            assert!(tested.contains(&profile), "{profile} in {mode} mode");
        }
    }
}

#[test]
fn every_waiver_of_the_suite_names_a_kind() {
    for plan in built_in() {
        let known = plan.known_failures.iter().map(|it| &it.waiver);
        assert!(
            known.chain(&plan.allow).all(|it| !it.kinds.is_empty()),
            "{}",
            plan.name
        );
    }
}

//! Volumes that are declared with a `count`.

use rstest::rstest;

use super::{HEAD, plan, plans, refusal, schema::validate, show};
use crate::scenario::{Binding, Mode};

const AT_THE_LIMIT: &str = "volumes: {d: {count: limit}, extra: {}}\nsteps: [plug: d]";

#[test]
fn a_count_declares_numbered_volumes_that_are_alike() {
    let plan = plan("volumes: {d: {count: 2, size: 1Gi}}\nsteps: [observe: 1s]");
    let volumes = plan.volumes.iter();
    let volumes: Vec<_> = volumes
        .map(|(name, it)| (name, &it.claim, &it.size))
        .collect();
    assert_eq!(show(&volumes), "[(d-1, d-1, 1Gi), (d-2, d-2, 1Gi)]");
    assert!(plan.needs.features.is_empty());
}

#[rstest]
#[case("steps: [plug: [a, ?]]")]
#[case("steps: [plug: [d-2, d-1], unplug: [?]]")]
#[case("steps: [pod: {name: p, volumes: [?], twice: [?]}]")]
#[case("vms: {vm: {disks: [?]}}\nsteps: [observe: 1s]")]
fn in_a_list_the_name_stands_for_them_all(#[case] rest: &str) {
    let meaning = |list| {
        let rest = rest.replace('?', list);
        let plan = plan(&format!("volumes: {{a: {{}}, d: {{count: 2}}}}\n{rest}"));
        let actions: Vec<_> = plan.steps.iter().map(|it| &it.action).collect();
        show(&(&plan.vms, actions))
    };
    assert_eq!(meaning("d"), meaning("d-1, d-2"));
}

#[rstest]
#[case("d: {count: 0}", "observe: 1s", "from 1 to 256")]
#[case("d: {count: many}", "observe: 1s", "or say `limit`")]
#[case("a: {}, d: {count: 256}", "observe: 1s", "limit of 256 volumes")]
#[case("d: {count: 2}, d-2: {}", "observe: 1s", "`d-2` is taken")]
#[case("d-2: {}, d: {count: 2}", "observe: 1s", "`d-2` is taken")]
#[case("d: {count: 2}, d-2: {count: 2}", "observe: 1s", "`d-2` is taken")]
#[case("d-2: {count: 2}, d: {count: 2}", "observe: 1s", "`d-2` is taken")]
#[case("a: {}, d: {count: 2, sameDiskAs: a}", "observe: 1s", "does not go")]
#[case("a: {}, d: {count: 2}", "plug: {volumes: a, as: d}", "`d` is taken")]
#[case("d: {count: 2}", "plug: {volumes: d, as: x}", "not several")]
#[case("d: {count: 2}", "pod: {name: p, volumes: [d, d-1]}", "listed twice")]
#[case("d: {count: 2}", "delete: {claim: d}", "like `d-1`")]
fn a_count_that_cannot_work_is_refused(
    #[case] volumes: &str,
    #[case] step: &str,
    #[case] words: &str,
) {
    let message = refusal(format!("{HEAD}volumes: {{{volumes}}}\nsteps: [{step}]"));
    assert!(message.contains(words), "{message}");
}

#[test]
fn the_limit_is_required_of_the_driver_and_is_two_until_it_is_known() {
    let plan = plan(AT_THE_LIMIT);
    assert_eq!(show(&plan.needs.features), "{VolumeLimit}");
    assert_eq!(show(&plan.volumes.keys()), "[d-1, d-2, extra]");
    assert_eq!(validate(&plan.source.text), Ok(()));
}

#[test]
fn a_known_limit_gives_the_same_trial_with_that_many_volumes() {
    let plans = plans(format!("{HEAD}bindings: [wffc, unset]\n{AT_THE_LIMIT}"));
    let again = plans[3].with_volume_limit(3).unwrap();
    assert_eq!(again.name, "folder::file::filesystem::unset");
    assert_eq!(show(&again.volumes.keys()), "[d-1, d-2, d-3, extra]");
    let last = &again.volumes["d-3"];
    assert_eq!(
        (last.mode, last.binding),
        (Mode::Filesystem, Binding::Unset)
    );
}

#[test]
fn a_known_limit_keeps_the_name_and_the_waivers_that_a_plan_was_given() {
    let mut given = plan(&format!("modes: block\n{AT_THE_LIMIT}"));
    let waived = plan(&format!(
        "knownFailures: {{invariant: converges, url: u}}\n{AT_THE_LIMIT}"
    ));
    (given.name, given.known_failures) = ("swept".to_owned(), waived.known_failures);
    let again = given.with_volume_limit(3).unwrap();
    assert_eq!((&*again.name, again.known_failures.len()), ("swept", 1));
}

#[rstest]
#[case(0, "nothing to try")]
#[case(256, "the limit of 256 volumes")]
#[case(usize::MAX, "the limit of 256 volumes")]
fn a_limit_that_no_scenario_can_reach_says_why(#[case] limit: usize, #[case] words: &str) {
    let why = plan(AT_THE_LIMIT).with_volume_limit(limit).unwrap_err();
    assert!(why.contains(words), "{why}");
}

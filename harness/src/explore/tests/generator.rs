use sha2::{Digest, Sha256};

use super::*;
use crate::explore::Generator;
use crate::explore::waits::WaitExpectation;

fn cases(components: BTreeSet<Component>, count: u32) -> impl Iterator<Item = Case> {
    (0..count).map(move |seed| {
        let components = components.clone();
        let case = Generator { seed, components }.case(1 + seed as usize % 50);
        case.unwrap_or_else(|it| panic!("seed {seed}: {it}"))
    })
}

fn text_of(count: u32) -> String {
    String::from_iter(cases(everyone(), count).map(|it| it.text().to_owned()))
}

#[test]
fn thousands_of_scenarios_are_valid_and_wait_only_for_what_they_are_owed() {
    for case in cases(everyone(), 3000) {
        let mut lines = case.steps.keys();
        let doubtful = lines.find(|it| case.waits.at(**it) != WaitExpectation::Owed);
        assert_eq!(doubtful, None, "{}", case.text());
        assert!(case.demands_rest(false), "{}", case.text());
    }
}

#[test]
fn every_kind_of_step_comes_up() {
    let text = text_of(400);
    let verbs = "plug unplug start stop pod delete create patch damage crash restart hold fail lose \
                 release await expect observe repeat parallel migrate drain resize partition \
                 outOfService";
    for verb in verbs.split_whitespace() {
        assert!(text.contains(&format!("- {verb}:")), "{verb}");
    }
    for words in [
        "wait: false",
        "nodes: 2",
        "persistentState",
        "disks:",
        "before:",
        "after:",
        "api: watch",
        "delete: {claim",
        "restart: backend",
        "nth: 2",
        "kind: VirtualMachine",
        "importing:",
        "transfer:",
        "delete: {migration",
        "csi: DeleteVolume",
    ] {
        assert!(text.contains(words), "{words}");
    }
}

#[test]
fn no_component_is_touched_that_was_not_asked_for() {
    for case in cases([Component::Mounter].into(), 300) {
        let plan = &case.plan;
        let gated = plan.gated().into_iter().map(|it| it.component);
        let mut touched = gated.chain(plan.needs.crashes.iter().copied());
        let other = touched.find(|it| *it != Component::Mounter);
        assert_eq!(other, None, "{}", case.text());
        assert!(!plan.needs_the_drivers_sockets() && !plan.is_disruptive());
    }
}

/// Users keep seeds in their pipelines. If this changes, say so in the release's notes.
#[test]
fn a_seed_gives_the_same_bytes_as_it_always_has() {
    let digest = Sha256::digest(text_of(100));
    assert_eq!(hex::encode(&digest[..8]), "a907b3818df31d63");
}

#[test]
fn hardly_any_two_scenarios_are_the_same() {
    let different: BTreeSet<_> = cases(everyone(), 300).map(|it| steps_of(&it)).collect();
    assert!(different.len() > 290, "{}", different.len());
}

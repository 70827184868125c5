//! Text that looks like a number or a boolean.

use crate::explore::Case;
use crate::scenario::{Action, Condition, OwnWaiver, Plan, Test};

const LOOKALIKES: [&str; 22] = include!("../../../tests/lookalikes.in");

fn scenario(text: &str) -> Plan {
    let file = format!(
        "version: 1
description: {text}
source: {text}
tags: [{text}]
volumes: {{12e3: {{parameters: {{{text}: {text}}}}}}}
allow: {{invariant: converges, volume: 12e3, reason: {text}}}
steps:
  - await: {{event: {text}}}
  - expect: {{object: claim/12e3, path: /metadata/labels/a, equals: {text}}}
  - patch: {{object: claim/12e3, merge: {{metadata: {{labels: {{a: {text}}}}}}}}}
  - repeat: {{times: 0x2, steps: [pod: {{name: 010, volumes: 12e3, wait: False}}, delete: {{pod: 010}}]}}
"
    );
    let plans = crate::scenario::compile("file", String::new(), file.as_bytes());
    plans.unwrap().remove(0)
}

fn show(value: &impl std::fmt::Debug) -> String {
    format!("{value:?}").replace('"', "")
}

#[track_caller]
fn has_it_everywhere(plan: &Plan, text: &str) {
    assert_eq!((&*plan.description, &*plan.allow[0].why), (text, text));
    assert_eq!(plan.volumes["12e3"].parameters[text], text);
    assert_eq!(plan.steps[0].text, format!("await: {{event: {text}}}"));
    let actions = (&plan.steps[1].action, &plan.steps[2].action);
    let (Action::Expect(Condition::Object { test, .. }), Action::Patch { merge, .. }) = actions
    else {
        panic!("{actions:?}");
    };
    assert_eq!(**test, Test::Equals(text.into()));
    assert_eq!(merge["metadata"]["labels"]["a"], text);
    assert_eq!(show(&plan.consumers), "[Pod(010)]");
    assert_eq!((plan.steps.len(), plan.steps[3].wait), (7, false));
}

#[test]
fn it_arrives_as_it_was_typed() {
    for text in LOOKALIKES {
        let plan = scenario(text);
        has_it_everywhere(&plan, text);
        assert_eq!((&*plan.tags[0], plan.link.as_deref()), (text, Some(text)));
    }
}

#[test]
fn it_is_the_same_once_explore_has_written_it_out() {
    for text in LOOKALIKES {
        has_it_everywhere(&Case::original(&scenario(text)).unwrap().plan, text);
    }
}

#[test]
fn a_known_failures_file_of_the_first_release_keeps_its_meaning() {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/released/known-failures.yaml"
    );
    let waivers = OwnWaiver::parse_all(path, &std::fs::read(path).unwrap()).unwrap();
    let lines = waivers.iter().map(|OwnWaiver { trial, failure: it }| {
        let releases = it.kubernetes.as_ref().map(ToString::to_string);
        let (invariant, volume, why) = (it.waiver.invariant, &it.waiver.volume, &it.waiver.why);
        show(&(trial, invariant, volume, why, releases, it.subject))
    });
    insta::assert_snapshot!(Vec::from_iter(lines).join("\n"), @r"
    (basics::one-disk::block, Converges, None, https://bugs.example/12, None, None)
    (basics, NoOrphans, Some(a), 4711, Some(>=1.20, <1.22.4), Some(Kubevirt))
    ");
}

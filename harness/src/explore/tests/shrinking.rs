use super::*;
use crate::explore::Generator;
use crate::explore::cuts::{self, Cut};
use crate::explore::shrink::{Candidate, Shrinker};
use crate::explore::waits::WaitExpectation;
use crate::invariant::Invariant::{Converges, NoOrphans};
use crate::invariant::{Kind, Symptom};

/// A run that breaks the invariant at the last of `needed`, if the steps have those words in that order.
fn pretend(case: &Case, invariant: Invariant, needed: &[&str]) -> Run {
    let (mut needed, mut events, mut violations) =
        (needed.iter().peekable(), Vec::new(), Vec::new());
    let steps = case.draft.steps().into_iter().zip(steps_of(case));
    for ((leaf, text), line) in steps.zip(case.steps.keys().copied()) {
        events.push(step(line));
        if let scenario::Action::Arm(gate) = &leaf.action {
            events.push(json!({"hit": {"gate": gate.name, "what": ""}}));
        }
        if needed.next_if(|it| text.starts_with(**it)).is_some() && needed.peek().is_none() {
            violations.push(violation(invariant, line, events.len() as u64, ""));
            events.push(unmet(line));
            break;
        }
    }
    events.push(json!({"end": {}}));
    run(case, Verdict::Passed, violations, &history(events))
}

/// The smallest case, and how many runs it took.
fn shrink(case: Case, invariant: Invariant, needed: &[&str]) -> (Case, usize) {
    let (first, cause) = (pretend(&case, invariant, needed), None);
    let mut shrinker = Shrinker::new(first, Symptom { invariant, cause });
    let (mut best, mut runs) = (case, 0);
    loop {
        let candidates = shrinker.candidates(4);
        if candidates.is_empty() {
            return (best, runs);
        }
        runs += candidates.len();
        let run = |it: Candidate| (it.cuts, pretend(&it.case, invariant, needed));
        let better = shrinker.learn(candidates.into_iter().map(run).collect());
        best = better.map_or(best, |it| it.case.clone());
    }
}

#[test]
fn all_that_a_failure_does_not_need_goes_in_few_runs() {
    let head = "nodes: 2\nvms: {vm: {disks: [boot]}, other: {node: 2}}\n\
                volumes: {a: {mode: filesystem}, b: {}, c: {}, boot: {}}";
    let steps = [
        "plug: {volumes: [a, b], vm: vm}",
        "hold: {as: g, csi: NodeStageVolume, nth: 2}",
        "plug: {volumes: c, vm: other, wait: false}",
        "await: {gate: g}",
        "release: g",
        "crash: mounter",
        "parallel: [unplug: {volumes: a, vm: vm, wait: false}, observe: 1s]",
        "restart: mounter",
        "repeat: {times: 20, steps: [unplug: {volumes: b, vm: vm}, plug: {volumes: b, vm: vm}]}",
    ];
    let case = Case::original(&plan(head, &steps)).unwrap();
    let (smallest, runs) = shrink(case, NoOrphans, &["crash: mounter", "unplug"]);
    insta::assert_snapshot!(smallest.text(), @r"
    version: 1
    description: d
    modes: [block]
    volumes: {a: {}}
    steps:
      - plug: a
      - crash: mounter
      - unplug: {volumes: a, wait: false}
    ");
    assert!(runs <= 25, "{runs}");
}

#[test]
fn a_step_that_lifts_a_fault_stays_while_a_later_wait_needs_it() {
    let case = written(&["crash: controller", "restart: controller", "plug: a"]);
    let (smallest, _) = shrink(case.clone(), Converges, &["crash", "plug"]);
    assert_eq!(steps_of(&smallest), steps_of(&case));
}

#[test]
fn nothing_goes_before_a_time_out_that_only_its_author_can_vouch_for() {
    let steps = ["plug: a", "observe: 1s", "await: {event: Done}", "plug: b"];
    let (smallest, _) = shrink(written(&steps), Converges, &["await"]);
    assert_eq!(steps_of(&smallest), steps[..3]);
}

#[test]
fn a_step_takes_along_those_that_cannot_work_without_it() {
    let steps = [
        "hold: {as: g, csi: CreateVolume}",
        "plug: a",
        "await: {gate: g}",
        "release: g",
        "plug: b",
        "unplug: a",
    ];
    let smaller = cuts::apply(&written(&steps), &[Cut::Steps([0, 1].into())]).unwrap();
    assert_eq!(steps_of(&smaller), ["plug: b"]);
    assert_eq!(smaller.draft.names("volumes"), ["b".to_owned()].into());
}

#[test]
fn every_cut_of_any_scenario_is_smaller_and_hinders_no_wait() {
    let generator = Generator {
        seed: 1,
        components: everyone(),
    };
    for case in (1..=40).map(|it| generator.case(it).unwrap()) {
        let cuts = cuts::cuts(&case.draft).into_iter();
        for smaller in cuts.filter_map(|it| cuts::apply(&case, &[it])) {
            assert!(smaller.size() < case.size());
            let hindered = smaller.waits.count(WaitExpectation::Hindered);
            assert_eq!(hindered, 0, "{}", smaller.text());
        }
    }
}

#[test]
fn a_smaller_scenario_that_fails_for_another_cause_is_not_kept() {
    let failing = |case: &Case, kind: Kind| {
        let mut run = pretend(case, NoOrphans, &["plug: a"]);
        (run.outcome.violations.iter_mut()).for_each(|it| it.cause = Some(kind.into()));
        run
    };
    let first = failing(&made_up(&["plug: a", "plug: b"]), Kind::MountLeft);
    let mut shrinker = Shrinker::new(first.clone(), first.outcome.violations[0].symptom());
    let smaller = made_up(&["plug: a"]);
    let mut keeps = |kind| {
        let results = vec![(Vec::new(), failing(&smaller, kind))];
        shrinker.learn(results).is_some()
    };
    assert!(!keeps(Kind::PodLeft));
    assert!(keeps(Kind::MountLeft));
}

use serde_json::json;

use super::*;
use crate::explore::inject::Base;
use crate::scenario::Action;

/// All that decides how a trial runs.
fn meaning(plan: &Plan) -> String {
    let steps = plan.all_steps().into_iter();
    let steps = steps.filter(|it| !matches!(it.action, Action::Parallel(_)));
    let steps: Vec<_> = steps.map(|it| (&it.action, it.wait, it.within)).collect();
    let head = (plan.nodes, plan.timeout, &plan.vms, &plan.volumes);
    let rest = (&plan.needs, &plan.allow, &plan.known_failures);
    format!("{head:#?} {rest:#?} {steps:#?}")
}

fn all_plans() -> Vec<Plan> {
    let everything = include_bytes!("../../../core/src/scenario/tests/everything.yaml");
    let mut plans = scenario::load(&[]).unwrap();
    plans.extend(scenario::compile("everything", String::new(), everything).unwrap());
    plans
}

#[test]
fn every_trial_means_the_same_once_it_is_written_out() {
    for plan in all_plans() {
        let case = Case::original(&plan).unwrap();
        assert_eq!(meaning(&case.plan), meaning(&plan), "{}", case.text());
    }
}

#[test]
fn to_spell_the_start_out_changes_no_trial() {
    let steps = |plan: &Plan| {
        let mut lines: Vec<_> = meaning(plan).lines().map(str::to_owned).collect();
        // VMs that start together are listed by name.
        if plan.vms.len() > 1 {
            lines.sort();
        }
        lines
    };
    for plan in all_plans() {
        let case = Base::of(&plan, Default::default()).unwrap().case;
        assert_eq!(steps(&case.plan), steps(&plan), "{}", case.text());
        assert_eq!(case.plan.steps.len(), case.draft.items.len());
    }
}

#[test]
fn any_spelling_is_written_in_the_usual_one() {
    let steps = [
        "PLUG: {Volumes: [a], WAIT: false}",
        "Repeat: {Times: '2', Steps: {Restart: {Component: mounter}}}",
        "unplug: {volumes: [a, 7]}",
    ];
    let plan = plan(
        "Volumes: {a: {ACCESSMODE: ReadWriteMany}, 7: {}}",
        &[&["plug: 7"], &steps[..]].concat(),
    );
    insta::assert_snapshot!(Case::original(&plan).unwrap().text(), @r#"
    version: 1
    description: d
    modes: [block]
    volumes: {"7": {}, a: {accessMode: ReadWriteMany}}
    steps:
      - plug: "7"
      - plug: {volumes: a, wait: false}
      - restart: mounter
      - restart: mounter
      - unplug: [a, "7"]
    "#);
}

#[rstest::rstest]
#[case::a_name_of_another_volume(&["plug: {volumes: a, as: b}", "plug: {volumes: b, as: c}", "expect: {volume: a, phase: Ready}", "unplug: [c, b]"])]
#[case::a_name_that_the_same_step_has_freed(&["plug: {volumes: a, as: b}", "plug: {volumes: b, as: c}", "unplug: [a, b]"])]
#[case::a_name_that_the_volume_has_lost(&["plug: {volumes: a, as: c}", "unplug: a", "plug: a", "expect: {volume: c, phase: Ready}"])]
#[case::a_refusal_by_name(&["plug: {volumes: a, as: c}", "unplug: {volumes: a, as: a, refused: true}", "unplug: {volumes: b, as: d, refused: true}"])]
fn a_step_is_about_the_same_disk_once_it_is_written_out(#[case] steps: &[&str]) {
    let plan = plan("volumes: {a: {}, b: {}}", steps);
    let case = Case::original(&plan).unwrap();
    assert_eq!(meaning(&case.plan), meaning(&plan));
}

#[test]
fn a_group_is_written_only_where_it_was_named() {
    let steps = [
        "plug: d",
        "unplug: [d-1, d-2]",
        "plug: {volumes: d-1, as: x}",
        "plug: d-2",
        "unplug: d",
    ];
    let case = Case::original(&plan("volumes: {d: {count: limit}}", &steps)).unwrap();
    assert_eq!(steps_of(&case), steps);
}

proptest::proptest! {
    #[test]
    fn any_text_in_a_patch_reads_back_as_it_was(text in "[ -~\n\té]{0,12}|no|null|1e3|0x1f|m|10s|<<") {
        let mut draft = written(&["patch: {object: claim/a, merge: {}}"]).draft;
        let merge = json!({"Node": {"key": &text}});
        draft.edit(|step| {
            step.action = Action::Patch { object: scenario::Object::Claim("a".into()), merge: merge.clone().into() };
            true
        });
        let case = Case::original(&Case::new("test", draft).unwrap().plan).unwrap();
        assert!(matches!(&case.plan.steps[0].action, Action::Patch { merge: read, .. } if **read == merge));
    }
}

use super::*;
use crate::explore::draft::is_passive;
use crate::explore::inject::Base;
use crate::explore::points::{self, Fault, Place, Point};
use crate::explore::waits::WaitExpectation;
use crate::scenario::Component::{Controller, CsiController, CsiNode, Kubelet, Mounter};
use crate::scenario::{CsiMethod, Process, Verb};

/// Its steps are in the lines from 7 on, after the start.
fn base(steps: &[&str]) -> Base {
    Base::of(&plan("volumes: {a: {}, b: {}}", steps), Default::default()).unwrap()
}

fn request(from: &str, verb: &str, resource: &str) -> Json {
    json!({"request": {"from": {"component": from, "node": 1}, "call": {"verb": verb, "resource": resource, "name": "x-7f2kq"}}})
}

fn names(base: &Base, components: &[Component], events: Vec<Json>) -> (Vec<String>, usize) {
    let (header, records) = history(events);
    let components = components.iter().copied().collect();
    let points = points::find(&base.case, &components, &header, &records);
    let name = |it| base.name_of(it).replace("test::block::", "");
    let names = points.distinct.keys().map(name);
    (names.collect(), points.equivalent)
}

#[test]
fn a_write_is_named_by_its_step_whichever_wait_it_falls_into() {
    let base = base(&[
        "plug: {volumes: a, wait: false}",
        "await: {volume: a, phase: Ready}",
        "unplug: a",
    ]);
    let write = || request("mounter", "update", "pods/status");
    let around = |middle: [Json; 2]| {
        let before = [step(7), write(), step(8)];
        [&before[..], &middle, &[step(10), write()]].concat()
    };
    let (found, _) = names(&base, &[Mounter], around([write(), step(9)]));
    let (late, _) = names(&base, &[Mounter], around([step(9), write()]));
    assert_eq!(found, late);
    insta::assert_snapshot!(found.join("\n"), @r"
    mounter-1::start::before-update-pods-status-1
    mounter-1::start::after-update-pods-status-1
    mounter-1::step-1::before-update-pods-status-1
    mounter-1::step-1::after-update-pods-status-1
    mounter-1::step-3::before-update-pods-status-1
    mounter-1::step-3::after-update-pods-status-1
    ");
}

#[test]
fn events_reads_and_the_gap_between_two_writes_of_one_pass_add_no_point() {
    let asks = |verb, resource| request("controller", verb, resource);
    let events = vec![
        step(8),
        asks("list", "pods"),
        asks("create", "pods"),
        asks("create", "events"),
        asks("delete", "pods"),
        asks("list", "pods"),
        asks("delete", "pods"),
    ];
    let (found, equivalent) = names(&base(&["plug: a"]), &[Controller], events);
    insta::assert_snapshot!(found.join("\n"), @r"
    controller::step-1::before-create-pods-1
    controller::step-1::after-create-pods-1
    controller::step-1::after-delete-pods-1
    controller::step-1::before-delete-pods-2
    controller::step-1::after-delete-pods-2
    ");
    assert_eq!(equivalent, 3);
}

#[rstest::rstest]
#[case(&["plug: d"], 3)]
#[case(&["plug: d", "unplug: d-2"], 6)]
fn the_members_of_a_group_are_twins_until_a_step_names_one(
    #[case] steps: &[&str],
    #[case] points: usize,
) {
    let base = Base::of(&plan("volumes: {d: {count: 2}}", steps), Default::default()).unwrap();
    let stage = |volume| call("NodeStageVolume", volume, "/staged");
    let (mut header, records) = history([[pv("a"), pv("b")], stage("a"), stage("b")].concat());
    header.volumes = (["d-1", "d-2"].map(str::to_owned).into_iter())
        .zip(header.volumes.into_values())
        .collect();
    let found = points::find(&base.case, &[CsiNode].into(), &header, &records);
    assert_eq!(found.distinct.len(), points);
}

#[test]
fn a_retry_a_twin_volume_and_the_clean_up_add_no_point() {
    let stage = |volume| call("NodeStageVolume", volume, "/staged");
    let rest = [json!({"rest": {"busy": null}})];
    let events = [
        &[pv("a"), pv("b")][..],
        &stage("a"),
        &stage("a"),
        &stage("b"),
        &rest,
        &call("NodeUnstageVolume", "a", ""),
    ]
    .concat();
    let (found, equivalent) = names(&base(&["plug: [a, b]"]), &[CsiNode], events.clone());
    let expected =
        ["before", "after", "lost"].map(|it| format!("csi-node-1::{it}-NodeStageVolume-a-1"));
    assert_eq!((found, equivalent), (expected.to_vec(), 6));
    let count = |steps, component| names(&base(steps), &[component], events.clone()).0.len();
    assert_eq!(count(&["plug: [a, b]", "unplug: b"], CsiNode), 6);
    assert_eq!(count(&["plug: [a, b]"], Kubelet), 2);
}

#[test]
fn a_power_loss_is_swept_over_a_virtual_machine_on_the_second_node() {
    let plan = plan("volumes: {a: {}}", &["plug: a", "restart: mounter"]);
    let base = Base::for_power_loss(&plan).unwrap().unwrap();
    let point = Point {
        victim: Process::node(2),
        ..at_the_first_call(CsiNode, CsiMethod::NodeStageVolume, "a", Fault::After)
    };
    insta::assert_snapshot!(base.with(&point, 0).unwrap().text(), @r"
    version: 1
    description: d
    nodes: 2
    modes: [block]
    vms: {vm: {node: 2, autostart: false, kind: VirtualMachine}}
    volumes: {a: {}}
    steps:
      - crash: {component: node, as: fault, node: 2, after: {csi: NodeStageVolume, volume: a}}
      - parallel:
          - repeat:
              times: 1
              steps:
                - start: vm
                - plug: a
                - restart: {component: mounter, node: 2}
          - repeat:
              times: 1
              steps:
                - await: {gate: fault, within: 30s}
                - release: fault
                - restart: {component: node, node: 2}
    ");
}

#[test]
fn no_power_loss_is_swept_over_a_plain_pod() {
    let plan = plan("volumes: {a: {}}", &["pod: {name: p, volumes: a}"]);
    let refusal = Base::for_power_loss(&plan).unwrap().err();
    assert_eq!(refusal, Some("a plain pod does not come back"));
}

#[test]
fn a_view_goes_stale_only_on_what_is_watched_and_changes() {
    let watches = |resource| request("mounter", "watch", resource);
    let mut events = vec![watches("persistentvolumes"), watches("pods")];
    events.extend([step(7), step(8), pv("a"), pv("b")]);
    let (found, _) = names(&base(&["plug: a"]), &[Mounter, Controller], events);
    assert_eq!(found, ["mounter-1::step-1::stale-persistentvolumes"]);
}

#[test]
fn the_clean_run_records_the_requests_of_those_who_are_swept() {
    let base = base(&["plug: a"]);
    let callers = points::callers(&base.case, &[Mounter, CsiNode].into());
    let plan = base.recording(&callers).plan;
    assert_eq!(plan.gated(), [Process::only(Mounter)].into());
    assert!(!plan.is_disruptive());
}

fn crash_after_a_write(step: usize) -> Point {
    let victim = Process::only(Controller);
    let place = Place::Write {
        step,
        from: victim,
        verb: Verb::Create,
        resource: "pods".to_owned(),
        nth: 2,
    };
    Point {
        victim,
        place,
        fault: Fault::After,
    }
}

fn at_the_first_call(victim: Component, method: CsiMethod, volume: &str, fault: Fault) -> Point {
    let place = Place::Call {
        method,
        volume: volume.to_owned(),
        node: None,
        nth: 1,
    };
    Point {
        victim: Process::only(victim),
        place,
        fault,
    }
}

#[test]
fn a_crash_is_lifted_beside_the_step_that_it_disturbs() {
    let base = base(&["plug: a", "unplug: a"]);
    let case = base.with(&crash_after_a_write(1), 0).unwrap();
    insta::assert_snapshot!(case.text(), @r"
    version: 1
    description: d
    modes: [block]
    vms: {vm: {autostart: false}}
    volumes: {a: {}, b: {}}
    steps:
      - start: vm
      - crash: {component: controller, as: fault, after: {api: create, resource: pods, from: controller, nth: 2}}
      - parallel:
          - plug: a
          - repeat:
              times: 1
              steps:
                - await: {gate: fault}
                - release: fault
                - restart: controller
      - unplug: a
    ");
}

#[test]
fn a_fault_at_a_call_goes_before_the_scenarios_own_gate_on_that_call() {
    let base = base(&[
        "hold: {as: slow, csi: CreateVolume, volume: a}",
        "plug: {volumes: a, wait: false}",
        "await: {gate: slow}",
        "release: slow",
    ]);
    let point = at_the_first_call(CsiController, CsiMethod::CreateVolume, "a", Fault::Lost);
    let case = base.with(&point, 0).unwrap();
    let armed = case.plan.steps.iter().map_while(|it| match &it.action {
        scenario::Action::Arm(gate) => Some(gate.name.as_str()),
        _ => None,
    });
    assert_eq!(Vec::from_iter(armed), ["fault", "slow"]);
}

#[test]
fn any_fault_fits_into_any_trial_of_the_suite_and_is_in_no_waits_way() {
    for plan in scenario::load(&[]).unwrap() {
        let base = Base::of(&plan, Default::default()).unwrap();
        let steps =
            (0..base.case.draft.items.len()).filter(|it| !is_passive(&base.case.draft.items[*it]));
        let mut points: Vec<_> = steps.map(crash_after_a_write).collect();
        for (volume, fault) in plan.volumes.keys().zip([Fault::Before, Fault::Lost]) {
            let method = CsiMethod::NodePublishVolume;
            points.push(at_the_first_call(CsiNode, method, volume, fault));
        }
        for point in points {
            let case = base.with(&point, 0);
            let case = case.unwrap_or_else(|it| panic!("{}: {it}", plan.name));
            let hindered = |it: &Case| it.waits.count(WaitExpectation::Hindered);
            assert!(hindered(&case) <= hindered(&base.case), "{}", case.text());
        }
    }
}

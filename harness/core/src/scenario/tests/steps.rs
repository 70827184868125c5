//! Every form of every step. Each sample is also held against the schema.

use std::time::Duration;

use rstest::rstest;

use super::{HEAD, plan, schema, show};
use crate::scenario::{Action, Step};

/// The last step of a file in which `a` is plugged, `p` runs, `g` is armed and `b` is free.
#[track_caller]
fn step(step: &str) -> Step {
    let rest = format!(
        "nodes: 2
volumes: {{a: {{}}, b: {{}}, c: {{}}, late: {{create: false}}}}
steps:
  - plug: {{volumes: a, as: data}}
  - pod: {{name: p, volumes: c}}
  - hold: {{as: g, csi: CreateVolume}}
  - {step}"
    );
    assert_eq!(schema::validate(&format!("{HEAD}{rest}")), Ok(()));
    plan(&rest).steps.last().unwrap().clone()
}

#[rustfmt::skip]
#[rstest]
#[case("plug: b", "Plug { vm: vm, disks: [Disk { name: b, volume: b }], refused: false, persist: true }")]
#[case("plug: [b, c]", "Plug { vm: vm, disks: [Disk { name: b, volume: b }, Disk { name: c, volume: c }], refused: false, persist: true }")]
#[case("plug: {volumes: b, vm: vm, as: x}", "Plug { vm: vm, disks: [Disk { name: x, volume: b }], refused: false, persist: true }")]
#[case("plug: {volumes: a, refused: true}", "Plug { vm: vm, disks: [Disk { name: a, volume: a }], refused: true, persist: true }")]
#[case("unplug: a", "Unplug { vm: vm, disks: [Disk { name: data, volume: a }], refused: false, persist: true }")]
#[case("unplug: [data]", "Unplug { vm: vm, disks: [Disk { name: data, volume: a }], refused: false, persist: true }")]
#[case("unplug: {volumes: a, as: data}", "Unplug { vm: vm, disks: [Disk { name: data, volume: a }], refused: false, persist: true }")]
#[case("unplug: {volumes: b, refused: true}", "Unplug { vm: vm, disks: [Disk { name: b, volume: b }], refused: true, persist: true }")]
#[case("migrate: vm", "Migrate { vm: vm, node: None, name: None, refused: false }")]
#[case("migrate: {node: 2, as: m}", "Migrate { vm: vm, node: Some(2), name: Some(m), refused: false }")]
#[case("migrate: {as: m, wait: false}\n  - delete: {migration: m}", "Delete { what: Migration(m), force: false }")]
#[case("delete: {launcherPod: vm, node: 2}", "Delete { what: LauncherPodOf(vm, Some(2)), force: false }")]
#[case("drain: {as: d, node: 2}", "Drain { gate: d, node: 2 }")]
#[case("stop: vm", "Stop(vm)")]
#[case("stop: {wait: false}", "Stop(vm)")]
#[case("stop: vm\n  - start: vm", "Start(vm)")]
#[case("stop: vm\n  - start: {vm: vm, wait: false}", "Start(vm)")]
#[case("pod: {name: q, volumes: b}", "Pod { name: q, volumes: [b], twice: [], node: 1, fill: false }")]
#[case("pod: {name: q, volumes: [b, c], twice: c, node: 2}", "Pod { name: q, volumes: [b, c], twice: [c], node: 2, fill: false }")]
#[case("delete: {pod: p, force: true}", "Delete { what: Pod(p), force: true }")]
#[case("delete: {claim: a}", "Delete { what: Claim(a), force: false }")]
#[case("delete: {pv: a}", "Delete { what: Pv(a), force: false }")]
#[case("delete: {attachmentPod: vm}", "Delete { what: AttachmentPodOf(vm, None), force: false }")]
#[case("delete: {launcherPod: vm}", "Delete { what: LauncherPodOf(vm, None), force: false }")]
#[case("create: {claim: late}", "CreateClaim(late)")]
#[case("delete: {claim: b}\n  - create: {claim: b}", "CreateClaim(b)")]
#[case("patch: {object: pv/a, merge: {spec: null}}", "Patch { object: Pv(a), merge: Object {spec: Null} }")]
#[case("damage: {as: d, volume: a, target: removed}", "Damage { gate: d, vm: vm, disk: Disk { name: data, volume: a }, harm: Removed }")]
#[case("crash: api-server", "Crash(Process { component: ApiServer, node: 1 })")]
#[case("crash: {component: kubelet, node: 2}", "Crash(Process { component: Kubelet, node: 2 })")]
#[case("restart: controller", "Restart(Process { component: Controller, node: 1 })")]
#[case("restart: {component: mounter, node: 2}", "Restart(Process { component: Mounter, node: 2 })")]
#[case("release: g", "Release { gate: g, answer: None }")]
#[case("release: {gate: g, answer: Aborted}", "Release { gate: g, answer: Some(Grpc(Aborted)) }")]
#[case("expect: {volume: a, detached: true}", "Expect(Detached(a))")]
#[case("observe: 1m30s", "Observe(90s)")]
fn a_step_compiles_to_its_action(#[case] text: &str, #[case] action: &str) {
    assert_eq!(show(&step(text).action), action);
}

#[rustfmt::skip]
#[rstest]
#[case("hold: {as: x, csi: DeleteVolume}", "(Hold, 1, None)")]
#[case("hold: {as: x, csi: DeleteVolume, reply: true, nth: 3}", "(HoldReply, 3, Some(1))")]
#[case("fail: {as: x, csi: DeleteVolume, code: Internal, times: 2}", "(Fail(Grpc(Internal)), 1, Some(2))")]
#[case("fail: {as: x, api: get, resource: pods, from: mounter, code: 409}", "(Fail(Http(409)), 1, None)")]
#[case("lose: {as: x, csi: DeleteVolume, nth: 2, times: 3}", "(Lose, 2, Some(3))")]
#[case("lose: {as: x, csi: DeleteVolume, early: true}", "(LoseEarly, 1, None)")]
#[case("crash: {component: mounter, node: 2, as: x, before: {csi: DeleteVolume}}", "(CrashBefore(Process { component: Mounter, node: 2 }), 1, Some(1))")]
#[case("crash: {component: controller, as: x, after: {csi: DeleteVolume, nth: 2}}", "(CrashAfter(Process { component: Controller, node: 1 }), 2, Some(1))")]
fn a_gate_has_an_effect_a_first_match_and_a_count(#[case] text: &str, #[case] expected: &str) {
    let Action::Arm(gate) = step(text).action else { panic!("not a gate") };
    assert_eq!(show(&(gate.effect, gate.first, gate.times)), expected);
}

#[rustfmt::skip]
#[rstest]
#[case("csi: NodeStageVolume", "Csi { method: NodeStageVolume, volume: None, node: None }")]
#[case("csi: NodeStageVolume, volume: b, node: 2", "Csi { method: NodeStageVolume, volume: Some(b), node: Some(2) }")]
#[case("api: watch, resource: pods, from: kubelet, node: 2", "Api { verb: Watch, resource: pods, from: Process { component: Kubelet, node: 2 } }")]
#[case("scheduling: attachment-pod", "Scheduling")]
#[case("terminating: attachment-pod", "Terminating")]
fn a_point_compiles_to_what_it_matches(#[case] text: &str, #[case] point: &str) {
    let Action::Arm(gate) = step(&format!("hold: {{as: x, {text}}}")).action else { panic!("not a gate") };
    assert_eq!(show(&gate.point), point);
}

#[rustfmt::skip]
#[rstest]
#[case("gate: g", "Gate { name: g, hits: 1 }")]
#[case("gate: g, hits: 3", "Gate { name: g, hits: 3 }")]
#[case("call: {csi: DeleteVolume}, hits: 2", "Call { point: Csi { method: DeleteVolume, volume: None, node: None }, hits: 2 }")]
#[case("volume: a, phase: Ready", "Volume { vm: vm, disk: Disk { name: data, volume: a }, phase: Ready }")]
#[case("volume: data, vm: vm, phase: Detaching", "Volume { vm: vm, disk: Disk { name: data, volume: a }, phase: Detaching }")]
#[case("volume: b, detached: true", "Detached(b)")]
#[case("vm: vm, phase: Running", "Vm(vm, Running)")]
#[case("pod: p, phase: Pending", "Pod(p, Pending)")]
#[case("event: FailedMount", "Event(FailedMount)")]
#[case("object: node/2, path: /spec, exists: false", "Object { object: Node(2), path: /spec, test: Exists(false) }")]
#[case("object: vm/vm, path: /x, equals: 3", "Object { object: Vm(vm), path: /x, test: Equals(Number(3)) }")]
#[case("object: pod/p, path: /x, equals: '3'", "Object { object: Pod(p), path: /x, test: Equals(String(3)) }")]
#[case("object: claim/a, path: /x, exists: true", "Object { object: Claim(a), path: /x, test: Exists(true) }")]
#[case("object: attachment/a, path: '', exists: true", "Object { object: Attachment(a), path: , test: Exists(true) }")]
#[case("object: serviceaccount/default, path: /x, exists: true", "Object { object: DefaultServiceAccount, path: /x, test: Exists(true) }")]
fn a_condition_compiles_to_what_it_asks(#[case] text: &str, #[case] condition: &str) {
    let action = step(&format!("await: {{{text}}}")).action;
    assert_eq!(show(&action), format!("Await({condition})"));
}

#[rstest]
#[case("plug: b", true, None)]
#[case("plug: {volumes: b, wait: false}", false, None)]
#[case("await: {gate: g, within: 2s}", true, Some(2))]
fn a_step_waits_unless_it_says_otherwise(
    #[case] text: &str,
    #[case] wait: bool,
    #[case] within: Option<u64>,
) {
    let step = step(text);
    assert_eq!((step.line, step.text.as_str()), (9, text));
    assert_eq!(step.wait, wait);
    assert_eq!(step.within, within.map(Duration::from_secs));
}

#[test]
fn a_repeat_inside_parallel_is_one_unrolled_branch() {
    let text = "parallel: [stop: vm, repeat: {times: 2, steps: [observe: 1s, observe: 2s]}]";
    let Action::Parallel(branches) = step(text).action else {
        panic!("not parallel")
    };
    let actions = |steps: &Vec<Step>| steps.iter().map(|it| it.action.clone()).collect();
    assert_eq!(
        show(&branches.iter().map(actions).collect::<Vec<Vec<_>>>()),
        "[[Stop(vm)], [Observe(1s), Observe(2s), Observe(1s), Observe(2s)]]"
    );
}

#[test]
fn a_pod_can_name_only_its_own_volumes_twice() {
    let rest = "volumes: {a: {}, b: {}}\nsteps: [pod: {name: p, volumes: a, twice: b}]";
    let refusal = super::refusal(format!("{HEAD}{rest}"));
    assert!(refusal.contains("volume of this pod"), "{refusal}");
}

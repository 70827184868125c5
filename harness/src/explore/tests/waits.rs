use rstest::rstest;

use super::*;
use crate::explore::waits::WaitExpectation::{self, Hindered, Owed, Unknown};
use crate::explore::waits::Waits;

const HOLD: &str = "hold: {as: g, csi: NodeStageVolume}";
const LINGER: &str = "hold: {as: g, terminating: attachment-pod}";
const ARMED: &str = "crash: {component: mounter, as: g, after: {csi: NodeStageVolume}}";
const LEAVE: &str = "unplug: {volumes: a, wait: false}";
const BUSY: &str = "damage: {as: g, volume: a, target: busy}";

#[rstest]
#[case(Owed, &["plug: a", "unplug: a", "await: {volume: a, detached: true}"])]
#[case(Hindered, &["plug: a", "await: {volume: a, detached: true}"])]
#[case(Hindered, &["plug: a", "unplug: a", "await: {volume: a, phase: Ready}"])]
#[case(Hindered, &["crash: controller", "plug: a"])]
#[case(Owed, &["crash: controller", "plug: {volumes: a, wait: false}"])]
#[case(Owed, &["crash: controller", "restart: controller", "plug: a"])]
#[case(Hindered, &["crash: controller", "stop: {vm: vm, wait: false}", "start: {vm: vm, wait: false}"])]
#[case(Hindered, &[HOLD, "plug: a"])]
#[case(Owed, &[HOLD, "release: g", "plug: a"])]
#[case(Owed, &["fail: {as: g, csi: NodeStageVolume, code: Internal, times: 2}", "plug: a"])]
#[case(Hindered, &["fail: {as: g, csi: NodeStageVolume, code: Internal, times: 9}", "plug: a"])]
#[case(Hindered, &["lose: {as: g, csi: NodeStageVolume}", "plug: a"])]
#[case(Hindered, &[ARMED, "restart: mounter", "plug: a"])]
#[case(Hindered, &[ARMED, "release: g", "plug: a"])]
#[case(Owed, &[ARMED, "await: {gate: g}", "restart: mounter", "plug: a"])]
#[case(Owed, &[HOLD, "parallel: [plug: a, release: g]"])]
#[case(Unknown, &["parallel: [plug: a, crash: mounter]"])]
#[case(Owed, &["plug: a", LINGER, LEAVE, "plug: a"])]
#[case(Hindered, &["plug: a", LINGER, "unplug: a"])]
#[case(Hindered, &["plug: a", LINGER, LEAVE, "plug: {volumes: b, as: a}"])]
#[case(Hindered, &["delete: {claim: a}", "plug: a"])]
#[case(Hindered, &["delete: {launcherPod: vm}", "plug: a"])]
#[case(Unknown, &["plug: {volumes: a, refused: true}"])]
#[case(Unknown, &["plug: {volumes: a, within: 1s}"])]
#[case(Unknown, &["plug: a", LEAVE, "await: {volume: a, phase: Detaching}"])]
#[case(Unknown, &["patch: {object: node/1, merge: {spec: {unschedulable: true}}}", "plug: a"])]
#[case(Owed, &["plug: [a, b]", BUSY, "unplug: {volumes: [a, b], wait: false}", "await: {volume: b, phase: Detaching}"])]
#[case(Unknown, &["plug: [a, b]", BUSY, "unplug: {volumes: b, wait: false}", "await: {volume: b, phase: Detaching}"])]
fn the_last_wait_is_owed_only_if_nothing_can_be_in_its_way(
    #[case] expectation: WaitExpectation,
    #[case] steps: &[&str],
) {
    let waits = Waits::of(&plan("volumes: {a: {}, b: {}}", steps));
    assert_eq!(waits.at(5 + steps.len()), expectation);
}

#[test]
fn a_refusal_for_the_name_of_a_boot_disk_is_in_doubt() {
    let head = "vms: {vm: {disks: [b]}}\nvolumes: {a: {}, b: {}}";
    let plan = plan(head, &["plug: {volumes: a, as: b, refused: true}"]);
    assert_eq!(Waits::of(&plan).at(7), Unknown);
}

#[rstest]
#[case("ReadWriteOnce", Hindered)]
#[case("ReadWriteMany", Owed)]
fn a_disk_is_owed_to_two_nodes_only_if_it_can_be_shared(
    #[case] mode: &str,
    #[case] expectation: WaitExpectation,
) {
    let head = format!(
        "nodes: 2\nvms: {{l: {{}}, r: {{node: 2}}}}\nvolumes: {{a: {{accessMode: {mode}}}}}"
    );
    let steps = [
        "plug: {volumes: a, vm: l}",
        "plug: {volumes: a, vm: r, wait: false}",
    ];
    assert_eq!(Waits::of(&plan(&head, &steps)).rest, expectation);
    let steps = [steps[0], steps[1], "unplug: {volumes: a, vm: l}"];
    let moved = Waits::of(&plan(&head, &steps));
    assert_eq!((moved.rest, moved.early_rest), (Owed, expectation));
}

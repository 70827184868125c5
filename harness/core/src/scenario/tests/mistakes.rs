//! Error messages, as a user reads them.

use super::{HEAD, refusal};

const FILES: &[&str] = &[
    "",
    "- plug: a",
    "verison: 1",
    "description: A claim.",
    "version: 2\nnovelty: true",
    "version: 1\nsteps: [observe: 1s]",
    "version: 1\ndescription: A claim: it holds.",
    "version: 1\nversion: 1",
    "version: 1\nVersion: 1",
    "version: 1\n---\nversion: 1",
    "version: 1\nsteps:\n\t- plug: a",
    "version: 1\nsteps: [plug: a",
    "version: 1\nsteps: *nowhere",
];

/// Each comes after `HEAD`.
const KEYS: &[&str] = &[
    "",
    "steps:",
    "step: []",
    "colour: red",
    "modes: [blok]",
    "modes: [block, Block]",
    "modes: []",
    "nodes: 0",
    "nodes: .inf",
    "volumes: [a, b]",
    "volumes: {My_Disk: {}}",
    "volumes: {vm-state: {}}",
    "volumes: {a: {size: 1GB}}",
    "volumes: {a: {size: 1Mi}}",
    "volumes: {a: {acessMode: ReadWriteMany}}",
    "volumes: {a: {sameDiskAs: a}}",
    "volumes: {a: {}, b: {sameDiskAs: a, size: 1Gi}}",
    "vms: {vm: {node: 2}}",
    "vms: {vm: {runStrategy: Always}}",
    "vms: {vm: {kind: VirtualMachine, runStrategy: Once}}\nsteps: [restart: {vm: vm}]",
    "nodes: 2\nsteps: [delete: {node: 2}]",
    "nodes: 2\nsteps: [partition: {as: a, node: 2}, partition: {as: b, node: 2}]",
    "nodes: 2\nsteps: [crash: {component: node, node: 2}, restart: {component: kubelet, node: 2}]",
    "hotplug: declarative\nsteps: [observe: 1s]",
    "volumes: {a: {usePopulator: true}}",
    "volumes: {a: {kind: DataVolume}}\nsteps: [pod: {name: p, volumes: a}]",
    "vms: {one: {}, two: {}}\nsteps: [stop: {}]",
    "vms: {vm: {persistentState: true}}",
    "vms: {vm: {persistentState: wffc}}\nsteps: [plug: vm.state]",
    "steps: [observe: 1s]\ntimeout: 30",
    "steps: [observe: 1s]\nallow: [{invariant: converges, volume: a, reason: r}]",
    "steps: [observe: 1s]\nallow: [{invariant: no-orphan, reason: r}]",
    "steps: [observe: 1s]\nallow: [no-orphans]",
    "steps: [observe: 1s]\nallow: [{invariant: no-orphans}]",
    "steps: [observe: 1s]\nknownFailures: [{invariant: converges, url: u, kubernetes: 1.20}]",
];

/// Each comes after `data` is plugged and `slow` is armed.
const STEPS: &[&str] = &[
    "plugg: b",
    "plug b",
    "plug: b\n    wait: false",
    "plug: dta",
    "plug: c",
    "plug:",
    "plug: data",
    "plug: {volume: b}",
    "plug: {volumes: b, wait: no}",
    "plug: {volumes: [b, data], as: x}",
    "plug: {volumes: b, vm: other}",
    "unplug: b",
    "unplug: {volumes: dta, as: data}",
    "unplug: {volumes: b, as: data}",
    "unplug: {volumes: data, as: other}",
    "start: vm",
    "plug: {volumes: b, persist: false}",
    "restart: {vm: vm}",
    "migrate: vm",
    "delete: {migration: move}",
    "hold: {as: x, importing: b}",
    "stop: vm\n  - plug: b",
    "pod: first",
    "delete: {pod: first}",
    "delete: {claim: b, pv: b}",
    "create: {claim: b}",
    "patch: {object: b, merge: {}}",
    "patch: {object: pvc/b, merge: {}}",
    "patch: {object: vm/vm, merge: {spec: {volumes: []}}}",
    "damage: {as: d, volume: b, target: busy}",
    "crash: kublet",
    "crash: {component: controller, node: 1}",
    "crash: {component: mounter, as: g}",
    "crash: api-server\n  - plug: b",
    "hold: {as: slow, csi: DeleteVolume}",
    "hold: {as: g, csi: NodeStage}",
    "hold: {as: g, api: get, resource: pod, from: mounter}",
    "hold: {as: g, api: get, resource: pods, from: csi-node}",
    "fail: {as: g, csi: DeleteVolume, code: 500}",
    "fail: {as: g, api: get, resource: pods, from: mounter, code: Internal}",
    "release: slwo",
    "release: slow\n  - release: slow",
    "await: slow",
    "await: {gate: fast}",
    "await: {volume: data}",
    "await: {volume: data, phase: Redy}",
    "await: {volume: data, phase: Ready, detached: true}",
    "await: {volume: data, vm: vm, detached: true}",
    "await: {volume: data, detached: false}",
    "await: {object: claim/b, path: .status.phase, equals: Bound}",
    "observe: 0s",
    "observe: {for: 3s}",
    "parallel: {steps: [plug: b]}",
    "repeat: {times: 2, steps: [plug: b]}",
    "crash: node",
    "partition: {as: cut, node: 1}",
    "resize: {volume: data, size: 16Mi}",
    "resize: {volume: data, size: 1GB}",
];

#[test]
fn a_mistake_is_shown_with_its_line_its_cause_and_a_way_out() {
    let start = "volumes: {data: {}, b: {}}
steps:
  - plug: data
  - hold: {as: slow, csi: CreateVolume}";
    let files = (FILES.iter().map(|it| it.to_string()))
        .chain(KEYS.iter().map(|it| format!("{HEAD}{it}")))
        .chain(STEPS.iter().map(|it| format!("{HEAD}{start}\n  - {it}")));
    let messages = files.map(refusal).collect::<Vec<_>>().join("\n\n");
    insta::assert_snapshot!("mistakes", messages);
}

#[test]
fn a_long_line_is_cut_around_the_mistake() {
    let long = "x".repeat(5000);
    let message = refusal(format!(
        "{{version: 1, description: {long}, modes: q{long}}}"
    ));
    let lines: Vec<_> = message.lines().collect();
    assert!(message.len() < 600, "{message}");
    assert_eq!(lines[2].find('q'), lines[3].find('^'));
}

#[test]
fn control_characters_in_a_file_do_not_reach_the_terminal() {
    for text in ["modes: \"\\e[2J\"", "modes: x # \x1b[2J"] {
        assert!(!refusal(format!("{HEAD}{text}")).contains('\x1b'));
    }
}

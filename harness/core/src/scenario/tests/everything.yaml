version: 1
description: Every key and every step can be read.
source: https://example.test/bug
tags: [smoke, slow]
nodes: 2
requires: [stage]
modes: [block]
bindings: [immediate]
timeout: 1m30s
hotplug: requests
vms:
  vm: {node: 2, autostart: false, disks: [boot], persistentState: wffc}
  machine: {kind: VirtualMachine, runStrategy: Manual, evictionStrategy: LiveMigrate}
volumes:
  image: {kind: DataVolume, usePopulator: false}
  a: {size: 64Mi, mode: filesystem, binding: unset, accessMode: ReadWriteMany, parameters: {n: 3}}
  twin: {sameDiskAs: a}
  late: {create: false}
  many: {count: 3}
  boot:
  direct: {create: false, readOnly: true}
steps:
  - start: vm
  - create: {claim: late}
  - plug: {volumes: [a, late], vm: vm}
  - hold: {as: held, csi: NodeUnstageVolume, volume: late, reply: true}
  - fail: {as: failed, api: create, resource: pods, from: controller, code: 503, nth: 2}
  - lose: {as: lost, csi: NodePublishVolume, node: 2, times: 3}
  - duplicate: {as: twice, csi: NodeStageVolume, volume: a}
  - lose: {as: cancelled, csi: NodeStageVolume, cancel: true}
  - crash: {component: csi-node, as: inside, during: {csi: NodeStageVolume, nth: 2}}
  - damage: {as: busy, volume: a, target: busy}
  - unplug: {volumes: late, vm: vm, wait: false}
  - await: {gate: held, within: 5s}
  - release: {gate: held, answer: Aborted}
  - parallel:
      - pod: {name: p, volumes: twin, fill: true}
      - repeat: {times: 2, steps: [crash: mounter, restart: mounter]}
  - patch: {object: claim/a, merge: {metadata: {labels: {x: z}}}}
  - expect: {object: claim/a, path: /metadata/labels/x, equals: z}
  - contract: {rules: in-use, volume: direct, pod: p, restart: true}
  - delete: {pod: p, force: true}
  - observe: 500ms
  - stop: vm
  - hold: {as: import, importing: image}
  - plug: {volumes: image, vm: machine, persist: false}
  - restart: {vm: machine, within: 1m}
  - hold: {as: target, scheduling: launcher-pod}
  - fail: {as: copy, transfer: machine, code: 500}
  - migrate: {vm: machine, node: 2, as: move, wait: false}
  - await: {migration: move, phase: Pending}
  - delete: {launcherPod: machine, node: 2}
  - delete: {migration: move}
  - migrate: {vm: machine, refused: true}
  - drain: {as: drained, node: 2}
  - expect: {vm: machine, node: 1}
  - expect: {object: virtualMachine/machine, path: /spec, exists: true}
  - await: {volume: image, deleted: true}
  - resize: {volume: late, size: 1Gi, wait: false}
  - hold: {as: view, api: watch, resource: persistentvolumeclaims, from: resizer}
  - partition: {as: cut, node: 2}
  - crash: {component: node, node: 2}
  - outOfService: {as: fenced, node: 2}
  - delete: {node: 2}
  - restart: {component: node, node: 2}
allow: [{invariant: no-sync-failed, kind: [failure-event, out-of-sync], volume: a, until: recovery, reason: It is kept busy.}]
knownFailures:
  - {invariant: no-orphans, url: "https://example.test/1", kubernetes: "<1.22", subject: kubevirt}
  - {invariant: csi-contract, rule: list-bad-token, sometimes: true, url: "https://example.test/2"}
  - {invariant: converges, pod: p, url: "https://example.test/3"}

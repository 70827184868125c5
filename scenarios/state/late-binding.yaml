# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VM starts soon after its state claim binds, however long that took.
modes: [filesystem]
vms:
  vm: {autostart: false, persistentState: immediate}
steps:
  - hold: {as: slow, csi: CreateVolume, volume: vm.state}
  - start: {vm: vm, wait: false}
  - await: {object: vm/vm, path: /status/conditions, exists: true}
  # A controller that only retries, with a pause that doubles from 5 ms, next looks after 41 s.
  - observe: 22s
  - release: slow
  - await: {object: claim/vm.state, path: /status/phase, equals: Bound}
  - await: {event: SuccessfulCreate, within: 10s}
knownFailures:
  - {invariant: converges, kind: not-running, until: rest, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/vmi/storage.go#L66"}

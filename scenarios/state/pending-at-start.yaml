# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A controller that finds the state claim Pending on an Immediate class holds the launcher back.
source: https://github.com/kubevirt/kubevirt/pull/11373
tags: [founding]
modes: [filesystem]
vms:
  vm: {autostart: false, persistentState: immediate}
steps:
  - hold: {as: slow, csi: CreateVolume, volume: vm.state}
  - await: {gate: slow}
  - start: {vm: vm, wait: false}
  # The first status shows that the controller has decided, one way or the other.
  - await: {object: vm/vm, path: /status/conditions, exists: true}
  - release: slow
  - await: {vm: vm, phase: Running}

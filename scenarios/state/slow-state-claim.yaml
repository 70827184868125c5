# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VM waits for its state claim to bind, then starts without an error.
source: https://github.com/kubevirt/kubevirt/pull/11373
tags: [founding]
modes: [filesystem]
vms:
  vm: {autostart: false, persistentState: immediate}
steps:
  - hold: {as: slow, csi: CreateVolume, volume: vm.state}
  - start: {vm: vm, wait: false}
  - await: {gate: slow}
  - observe: 2s
  - release: slow
  - await: {vm: vm, phase: Running}

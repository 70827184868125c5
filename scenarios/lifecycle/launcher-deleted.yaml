# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VM whose launcher is torn away fails, and gives its disks up.
source: https://github.com/kubevirt/kubevirt/issues/18177
modes: [filesystem]
volumes: {a: {}}
steps:
  - plug: a
  - delete: {launcherPod: vm, force: true}
  - await: {vm: vm, phase: Failed}
  - await: {volume: a, detached: true}

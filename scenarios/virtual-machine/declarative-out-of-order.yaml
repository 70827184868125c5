# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VirtualMachine whose instance gets its disks in another order than its template has them needs no restart.
source: https://github.com/kubevirt/kubevirt/pull/15788
modes: [block]
bindings: [immediate]
hotplug: declarative
vms: {vm: {kind: VirtualMachine}}
volumes: {a: {}, b: {}}
steps:
  - plug: a
  - hold: {as: old, terminating: attachment-pod}
  - unplug: {volumes: a, wait: false}
  - await: {gate: old}
  - plug: {volumes: [a, b], wait: false}
  - await: {object: vm/vm, path: /spec/volumes/0, exists: true}
  - release: old

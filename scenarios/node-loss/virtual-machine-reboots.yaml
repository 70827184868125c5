# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VirtualMachine whose node has rebooted comes back with its plugged disks and their data, and can unplug them.
nodes: 2
bindings: [immediate]
vms: {vm: {kind: VirtualMachine, node: 2}}
volumes: {a: {}, b: {}}
steps:
  - plug: [a, b]
  - restart: {component: node, node: 2}
  - await: {vm: vm, phase: Running}
  - await: {volume: a, phase: Ready}
  - unplug: b

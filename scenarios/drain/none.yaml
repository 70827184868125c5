# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VirtualMachine with the eviction strategy None starts again on another node, and its disk follows with its data.
nodes: 2
modes: [block]
bindings: [immediate]
vms: {vm: {kind: VirtualMachine, node: 2, evictionStrategy: None}}
volumes: {a: {}}
steps:
  - plug: a
  - drain: {as: drained, node: 2}
  - await: {vm: vm, node: 1}

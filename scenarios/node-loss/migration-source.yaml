# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VirtualMachine whose node loses its power in a migration starts again with every synced write, and its target never writes.
nodes: 2
modes: [block]
bindings: [immediate]
vms: {vm: {kind: VirtualMachine, node: 2}}
volumes: {a: {accessMode: ReadWriteMany}}
steps:
  - plug: a
  - hold: {as: copy, transfer: vm}
  - migrate: {vm: vm, as: move, wait: false}
  - await: {gate: copy}
  - restart: {component: node, node: 2}
  - await: {migration: move, phase: Failed}
  - release: copy

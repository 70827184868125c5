# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A migration that is aborted in the phase PreparingTarget leaves the guest on the source, and nothing on the target.
nodes: 2
modes: [block]
bindings: [immediate]
volumes:
  a: {accessMode: ReadWriteMany}
steps:
  - plug: a
  - hold: {as: target, api: update, resource: virtualmachineinstances/status, from: mounter, node: 2}
  - migrate: {vm: vm, as: move, wait: false}
  - await: {gate: target}
  - await: {migration: move, phase: PreparingTarget}
  - hold: {as: copy, transfer: vm}
  - delete: {migration: move, wait: false}
  - release: target
  - await: {migration: move, phase: Failed}
  - release: copy
  - expect: {vm: vm, node: 1}

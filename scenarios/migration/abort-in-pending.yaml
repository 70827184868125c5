# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A migration that is aborted in the phase Pending leaves the guest on the source, and nothing on the target.
nodes: 2
modes: [block]
bindings: [immediate]
volumes:
  a: {accessMode: ReadWriteMany}
steps:
  - plug: a
  - hold: {as: launcher, scheduling: launcher-pod}
  - migrate: {vm: vm, as: move, wait: false}
  - await: {gate: launcher}
  - await: {migration: move, phase: Pending}
  - delete: {migration: move}
  - release: launcher
  - expect: {vm: vm, node: 1}

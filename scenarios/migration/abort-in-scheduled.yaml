# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A migration that is aborted in the phase Scheduled leaves the guest on the source, and nothing on the target.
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
  - hold: {as: scheduling, api: update, resource: virtualmachineinstancemigrations/status, from: controller, reply: true}
  - release: launcher
  - await: {gate: scheduling}
  - await: {migration: move, phase: Scheduling}
  - hold: {as: scheduled, api: update, resource: virtualmachineinstancemigrations/status, from: controller, reply: true}
  - release: scheduling
  - await: {gate: scheduled}
  - await: {migration: move, phase: Scheduled}
  - delete: {migration: move, wait: false}
  - release: scheduled
  - await: {migration: move, phase: Failed}
  - expect: {vm: vm, node: 1}

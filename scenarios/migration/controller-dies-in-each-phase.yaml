# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A migration succeeds although the controller is killed in each of its phases.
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
  - crash: controller
  - hold: {as: scheduling, api: update, resource: virtualmachineinstancemigrations/status, from: controller, reply: true}
  - release: launcher
  - restart: controller

  - await: {gate: scheduling}
  - await: {migration: move, phase: Scheduling}
  - crash: controller
  - hold: {as: scheduled, api: update, resource: virtualmachineinstancemigrations/status, from: controller, reply: true}
  - release: scheduling
  - restart: controller

  - await: {gate: scheduled}
  - await: {migration: move, phase: Scheduled}
  - crash: controller
  - hold: {as: target, api: update, resource: virtualmachineinstances/status, from: mounter, node: 2}
  - release: scheduled
  - restart: controller

  - await: {gate: target}
  - await: {migration: move, phase: PreparingTarget}
  - crash: controller
  - hold: {as: source, api: update, resource: virtualmachineinstances/status, from: mounter, node: 1}
  - release: target
  - restart: controller

  - await: {gate: source}
  - await: {migration: move, phase: TargetReady}
  - crash: controller
  - hold: {as: copy, transfer: vm}
  - release: source
  - restart: controller

  - await: {gate: copy}
  - await: {migration: move, phase: Running}
  - crash: controller
  - release: copy
  - restart: controller

  - await: {migration: move, phase: Succeeded}

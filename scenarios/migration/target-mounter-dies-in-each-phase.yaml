# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A migration succeeds although the target's mounter is killed in each of its phases.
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
  - crash: {component: mounter, node: 2}
  - hold: {as: scheduling, api: update, resource: virtualmachineinstancemigrations/status, from: controller, reply: true}
  - release: launcher
  - restart: {component: mounter, node: 2}

  - await: {gate: scheduling}
  - await: {migration: move, phase: Scheduling}
  - crash: {component: mounter, node: 2}
  - hold: {as: scheduled, api: update, resource: virtualmachineinstancemigrations/status, from: controller, reply: true}
  - release: scheduling
  - restart: {component: mounter, node: 2}

  - await: {gate: scheduled}
  - await: {migration: move, phase: Scheduled}
  - crash: {component: mounter, node: 2}
  - hold: {as: target, api: update, resource: virtualmachineinstances/status, from: mounter, node: 2}
  - release: scheduled
  - restart: {component: mounter, node: 2}

  - await: {gate: target}
  - await: {migration: move, phase: PreparingTarget}
  - crash: {component: mounter, node: 2}
  - hold: {as: source, api: update, resource: virtualmachineinstances/status, from: mounter, node: 1}
  - release: target
  - restart: {component: mounter, node: 2}

  - await: {gate: source}
  - await: {migration: move, phase: TargetReady}
  - crash: {component: mounter, node: 2}
  - hold: {as: copy, transfer: vm}
  - release: source
  - restart: {component: mounter, node: 2}

  - await: {gate: copy}
  - await: {migration: move, phase: Running}
  - crash: {component: mounter, node: 2}
  - release: copy
  - restart: {component: mounter, node: 2}

  - await: {migration: move, phase: Succeeded}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that is plugged in any phase of a migration works on the target.
nodes: 2
modes: [block]
bindings: [immediate]
volumes:
  a: {accessMode: ReadWriteMany}
  d: {accessMode: ReadWriteMany, count: 6}
steps:
  - plug: a
  - hold: {as: launcher, scheduling: launcher-pod}
  - migrate: {vm: vm, as: move, wait: false}
  - await: {gate: launcher}
  - await: {migration: move, phase: Pending}
  - plug: {volumes: d-1, wait: false}
  - hold: {as: scheduling, api: update, resource: virtualmachineinstancemigrations/status, from: controller, reply: true}
  - release: launcher

  - await: {gate: scheduling}
  - await: {migration: move, phase: Scheduling}
  - plug: {volumes: d-2, wait: false}
  - hold: {as: scheduled, api: update, resource: virtualmachineinstancemigrations/status, from: controller, reply: true}
  - release: scheduling

  - await: {gate: scheduled}
  - await: {migration: move, phase: Scheduled}
  - plug: {volumes: d-3, wait: false}
  - hold: {as: target, api: update, resource: virtualmachineinstances/status, from: mounter, node: 2}
  - release: scheduled

  - await: {gate: target}
  - await: {migration: move, phase: PreparingTarget}
  - plug: {volumes: d-4, wait: false}
  - hold: {as: source, api: update, resource: virtualmachineinstances/status, from: mounter, node: 1}
  - release: target

  - await: {gate: source}
  - await: {migration: move, phase: TargetReady}
  - plug: {volumes: d-5, wait: false}
  - hold: {as: copy, transfer: vm}
  - release: source

  - await: {gate: copy}
  - await: {migration: move, phase: Running}
  - plug: {volumes: d-6, wait: false}
  - release: copy

  - await: {migration: move, phase: Succeeded}
knownFailures:
  - {invariant: converges, kind: not-migrated, until: rest, sometimes: true, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/migration/migration.go#L1861"}

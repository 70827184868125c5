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
  - delete: {migration: move, wait: false}
  - await: {migration: move, phase: Failed}
  - release: target
  - expect: {vm: vm, node: 1}
knownFailures:
  - {invariant: converges, kind: not-migrated, until: steps, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/migration/migration.go#L1896"}

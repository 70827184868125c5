# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VM that takes another disk after the target's attachment pod was made moves with both.
nodes: 2
modes: [block]
bindings: [immediate]
volumes:
  a: {accessMode: ReadWriteMany}
  b: {accessMode: ReadWriteMany}
steps:
  - plug: a
  - hold: {as: publish, csi: NodePublishVolume, volume: a, node: 2}
  - migrate: {vm: vm, as: move, wait: false}
  - await: {gate: publish}
  - plug: b
  - release: publish
  - await: {migration: move, phase: Succeeded}
knownFailures:
  - {invariant: converges, kind: not-migrated, until: rest, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/migration/migration.go#L1861"}
  - {invariant: no-sync-failed, kind: [failure-event, out-of-sync], volume: b, sometimes: true, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/migration/migration.go#L1861"}

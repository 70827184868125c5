# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A migration whose target launcher finds no node fails when its time is up.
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
  - patch:
      object: migration/move
      merge: {metadata: {annotations: {kubevirt.io/migrationPendingPodTimeoutSeconds: "2", kubevirt.io/migrationUnschedulablePodTimeoutSeconds: "2"}}}
  - await: {migration: move, phase: Failed}
knownFailures:
  - {invariant: converges, kind: not-migrated, until: steps, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/migration/migration.go#L749"}
  - {invariant: bounded-churn, kind: too-many-pods, until: rest, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/migration/migration.go#L749"}

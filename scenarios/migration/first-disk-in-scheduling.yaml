# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VM whose first disk is plugged while its target launcher waits for a node moves with it.
source: https://github.com/kubevirt/kubevirt/pull/17783
nodes: 2
modes: [block]
bindings: [immediate]
volumes:
  a: {accessMode: ReadWriteMany}
steps:
  - await: {vm: vm, phase: Running}
  - hold: {as: launcher, scheduling: launcher-pod}
  - migrate: {vm: vm, as: move, wait: false}
  - await: {migration: move, phase: Scheduling}
  - plug: a
  - release: launcher
  - await: {migration: move, phase: Succeeded}
knownFailures:
  - {invariant: converges, kind: not-migrated, until: rest, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/pull/17783"}

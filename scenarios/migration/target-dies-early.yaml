# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A migration whose target launcher is deleted before the handoff fails, and the guest goes on.
nodes: 2
modes: [block]
bindings: [immediate]
volumes:
  a: {accessMode: ReadWriteMany}
steps:
  - plug: a
  - hold: {as: publish, csi: NodePublishVolume, volume: a, node: 2}
  - migrate: {vm: vm, as: move, wait: false}
  - await: {gate: publish}
  - delete: {launcherPod: vm, node: 2}
  - await: {migration: move, phase: Failed}
  - release: publish
  - expect: {vm: vm, node: 1}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A migration that is aborted while its disk is on the way to the target leaves the guest on the source, and nothing on the target.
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
  - delete: {migration: move, wait: false}
  - await: {migration: move, phase: Failed}
  - release: publish
  - expect: {vm: vm, node: 1}

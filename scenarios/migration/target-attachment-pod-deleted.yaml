# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A migration whose target attachment pod is deleted before the handoff comes to an end.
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
  - delete: {attachmentPod: vm, node: 2, wait: false}
  - release: publish

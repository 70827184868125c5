# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VM that is stopped while a disk is on its way leaves nothing behind, and its successor gets the disk.
modes: [filesystem]
volumes: {a: {}, b: {}}
steps:
  - plug: a
  - hold: {as: publish, csi: NodePublishVolume, volume: b, reply: true}
  - plug: {volumes: b, wait: false}
  - await: {gate: publish}
  - stop: {vm: vm, wait: false}
  - release: publish
  - await: {volume: b, detached: true}
  - start: vm
  - plug: [a, b]

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: While the next attachment pod waits for a disk, the status never pairs its name with the old pod's UID.
source: https://github.com/kubevirt/kubevirt/pull/10275
tags: [founding]
bindings: [immediate]
volumes: {a: {}, b: {}}
steps:
  - plug: a
  - hold: {as: slow, csi: NodeStageVolume, volume: b}
  - plug: {volumes: b, wait: false}
  - await: {gate: slow}
  - await: {volume: b, phase: AttachedToNode}
  - release: slow
  - await: {volume: b, phase: Ready}

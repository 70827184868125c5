# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Disks that are added while pods start slowly cause no storm of pods.
source: https://github.com/kubevirt/kubevirt/pull/10567
modes: [block]
bindings: [immediate]
volumes: {a: {}, b: {}, c: {}, d: {}}
steps:
  - hold: {as: slow, csi: NodeStageVolume, volume: a}
  - plug: {volumes: a, wait: false}
  - await: {gate: slow}
  - plug: {volumes: b, wait: false}
  - await: {volume: b, phase: AttachedToNode}
  - plug: {volumes: c, wait: false}
  - plug: {volumes: d, wait: false}
  - release: slow
  - await: {volume: d, phase: Ready}

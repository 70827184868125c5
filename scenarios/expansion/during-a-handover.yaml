# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A plugged disk grows while the next attachment pod waits for another disk.
bindings: [immediate]
volumes: {a: {}, b: {}}
steps:
  - plug: a
  - hold: {as: slow, csi: NodePublishVolume, volume: b}
  - plug: {volumes: b, wait: false}
  - await: {gate: slow}
  - resize: {volume: a, size: 48Mi}
  - release: slow
  - await: {volume: b, phase: Ready}

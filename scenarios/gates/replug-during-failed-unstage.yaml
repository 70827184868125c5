# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that is plugged again during an unstage that then fails comes back with its data.
modes: [filesystem]
volumes: {a: {}}
steps:
  - plug: a
  - hold: {as: unstage, csi: NodeUnstageVolume, volume: a}
  - unplug: a
  - await: {gate: unstage}
  - plug: {volumes: a, wait: false}
  - await: {volume: a, phase: AttachedToNode}
  - release: {gate: unstage, answer: Unavailable}
  - await: {volume: a, phase: Ready}

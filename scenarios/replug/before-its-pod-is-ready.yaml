# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that is removed and added again before its first attachment pod was ever ready arrives.
requires: [attach]
modes: [block]
bindings: [immediate]
volumes: {a: {}}
steps:
  - hold: {as: attach, csi: ControllerPublishVolume, volume: a}
  - hold: {as: lingers, terminating: attachment-pod}
  - plug: {volumes: a, wait: false}
  - await: {gate: attach}
  - unplug: {volumes: a, wait: false}
  - await: {gate: lingers}
  - await: {volume: a, phase: Detaching}
  - plug: {volumes: a, wait: false}
  - release: lingers
  - release: attach
  - await: {volume: a, phase: Ready}

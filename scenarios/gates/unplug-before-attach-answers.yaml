# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that is removed before the answer to its attach arrives is detached.
tags: [lost-replies]
volumes: {a: {}}
steps:
  - hold: {as: attach, csi: ControllerPublishVolume, volume: a, reply: true}
  - plug: {volumes: a, wait: false}
  - await: {gate: attach}
  - unplug: a
  - release: attach
  - await: {volume: a, detached: true}

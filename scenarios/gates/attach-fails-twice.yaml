# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk whose attach fails twice arrives at the third attempt.
modes: [block]
volumes: {a: {}}
steps:
  - fail: {as: attach, csi: ControllerPublishVolume, volume: a, code: Unavailable, times: 2}
  - plug: a
  - await: {gate: attach, hits: 2}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk stays in use while its publish for the next attachment pod fails.
tags: [handover]
volumes: {a: {}, b: {}}
steps:
  - fail: {as: publish, csi: NodePublishVolume, volume: a, code: Internal, nth: 2, times: 2}
  - plug: a
  - plug: b
  - await: {gate: publish, hits: 2}

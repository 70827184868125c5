# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A stage whose answer is lost is repeated, and the driver accepts that.
tags: [lost-replies]
bindings: [immediate]
volumes: {a: {}}
steps:
  - lose: {as: lost, csi: NodeStageVolume, volume: a, times: 1}
  - plug: a

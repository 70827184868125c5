# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk arrives although kubelet gives up on its stage and its publish while the driver is still at them.
tags: [lost-replies]
modes: [filesystem]
volumes: {a: {}}
steps:
  - lose: {as: stage, csi: NodeStageVolume, volume: a, early: true, times: 1}
  - lose: {as: publish, csi: NodePublishVolume, volume: a, early: true, times: 1}
  - plug: a

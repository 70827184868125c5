# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk comes and goes although the first answer to its creation, its attach and its unstage is lost.
tags: [lost-replies]
modes: [filesystem]
volumes: {a: {}}
steps:
  - lose: {as: create, csi: CreateVolume, volume: a, times: 1}
  - lose: {as: attach, csi: ControllerPublishVolume, volume: a, times: 1}
  - lose: {as: unstage, csi: NodeUnstageVolume, volume: a, times: 1}
  - plug: a
  - unplug: a
  - await: {volume: a, detached: true}

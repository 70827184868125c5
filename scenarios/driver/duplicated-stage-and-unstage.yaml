# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Stages and unstages that reach the driver twice at once have the effect of one, and the data stays.
tags: [lost-replies]
volumes: {a: {}}
steps:
  # Once each, since a driver may abort one of the two calls, and the caller may get that answer.
  - duplicate: {as: stage, csi: NodeStageVolume, times: 1}
  - pod: {name: first, volumes: a}
  - delete: {pod: first}
  - await: {volume: a, detached: true}
  - pod: {name: second, volumes: a}
  # Not for the first pod, where it would make up for a call that had its effect twice.
  - duplicate: {as: unstage, csi: NodeUnstageVolume, times: 1}
  - delete: {pod: second}
  - await: {volume: a, detached: true}
  - pod: {name: third, volumes: a}

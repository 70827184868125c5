# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A stage and an unstage whose answers are lost are repeated, and the driver accepts that.
tags: [lost-replies]
volumes: {a: {}}
steps:
  - lose: {as: stage, csi: NodeStageVolume, times: 1}
  - lose: {as: unstage, csi: NodeUnstageVolume, times: 1}
  # A plain pod: a VM's trigger pod could go before the call is repeated.
  - pod: {name: p, volumes: a}
  - await: {call: {csi: NodeStageVolume}, hits: 2}
  - delete: {pod: p}
  - await: {call: {csi: NodeUnstageVolume}, hits: 2}
  - await: {volume: a, detached: true}
  - pod: {name: reader, volumes: a}

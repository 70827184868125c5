# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Two nodes get a ReadWriteMany disk at the same moment, and one keeps it when the calls that take it from the other are repeated.
tags: [multi-node]
nodes: 2
requires: [attach, stage]
bindings: [immediate]
volumes: {a: {accessMode: ReadWriteMany}}
steps:
  - hold: {as: attach, csi: ControllerPublishVolume}
  - parallel:
      - pod: {name: leaves, volumes: a, node: 2}
      - pod: {name: stays, volumes: a}
      - repeat: {times: 1, steps: [await: {gate: attach, hits: 2}, release: attach]}
  - lose: {as: unpublish, csi: NodeUnpublishVolume, times: 1}
  - lose: {as: unstage, csi: NodeUnstageVolume, times: 1}
  - lose: {as: detach, csi: ControllerUnpublishVolume, times: 1}
  - delete: {pod: leaves}
  - await: {call: {csi: ControllerUnpublishVolume}, hits: 2}

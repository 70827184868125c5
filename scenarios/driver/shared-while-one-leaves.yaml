# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A node keeps a ReadWriteMany disk when the calls that take it from another node are repeated.
tags: [multi-node]
nodes: 2
requires: [attach, stage]
volumes: {a: {accessMode: ReadWriteMany}}
steps:
  - pod: {name: leaves, volumes: a, node: 2}
  - pod: {name: stays, volumes: a}
  - lose: {as: unpublish, csi: NodeUnpublishVolume, times: 1}
  - lose: {as: unstage, csi: NodeUnstageVolume, times: 1}
  - lose: {as: detach, csi: ControllerUnpublishVolume, times: 1}
  - delete: {pod: leaves}
  - await: {call: {csi: ControllerUnpublishVolume}, hits: 2}

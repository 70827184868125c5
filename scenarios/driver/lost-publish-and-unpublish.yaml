# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A publish and an unpublish whose answers are lost are repeated, and the driver accepts that.
tags: [lost-replies]
volumes: {a: {}}
steps:
  - lose: {as: publish, csi: NodePublishVolume, times: 1}
  - lose: {as: unpublish, csi: NodeUnpublishVolume, times: 1}
  # A plain pod: a VM's trigger pod could go before the call is repeated.
  - pod: {name: p, volumes: a}
  - await: {call: {csi: NodePublishVolume}, hits: 2}
  - delete: {pod: p}
  - await: {call: {csi: NodeUnpublishVolume}, hits: 2}
  - await: {volume: a, detached: true}
  - pod: {name: reader, volumes: a}

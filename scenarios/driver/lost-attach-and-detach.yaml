# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: An attach and a detach whose answers are lost are repeated, and the driver accepts that.
tags: [lost-replies]
volumes: {a: {}}
steps:
  - lose: {as: attach, csi: ControllerPublishVolume, times: 1}
  - lose: {as: detach, csi: ControllerUnpublishVolume, times: 1}
  # A plain pod: a VM's trigger pod could go before the call is repeated.
  - pod: {name: p, volumes: a}
  - await: {call: {csi: ControllerPublishVolume}, hits: 2}
  - delete: {pod: p}
  - await: {call: {csi: ControllerUnpublishVolume}, hits: 2}
  - await: {volume: a, detached: true}
  - pod: {name: reader, volumes: a}

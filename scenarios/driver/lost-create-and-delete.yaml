# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A create and a delete whose answers are lost are repeated, and the driver accepts that.
tags: [lost-replies]
volumes: {a: {}}
steps:
  - lose: {as: create, csi: CreateVolume, times: 1}
  - lose: {as: delete, csi: DeleteVolume, times: 1}
  - pod: {name: p, volumes: a}
  - await: {call: {csi: CreateVolume}, hits: 2}
  - delete: {pod: p}
  - await: {volume: a, detached: true}
  - delete: {claim: a}
  - await: {call: {csi: DeleteVolume}, hits: 2}
  - await: {object: pv/a, path: /metadata, exists: false}

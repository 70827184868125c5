# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A driver that dies with the answer to a create, and to a delete, finishes each when it is back.
tags: [crash-recovery]
volumes: {a: {}}
steps:
  - crash: {component: csi-controller, as: create, after: {csi: CreateVolume}}
  - pod: {name: p, volumes: a, wait: false}
  - await: {gate: create}
  - restart: csi-controller
  - await: {pod: p, phase: Running}
  - delete: {pod: p}
  - await: {volume: a, detached: true}
  - crash: {component: csi-controller, as: delete, after: {csi: DeleteVolume}}
  - delete: {claim: a}
  - await: {gate: delete}
  - restart: csi-controller
  - await: {object: pv/a, path: /metadata, exists: false}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A driver that dies with the answer to an unpublish, and to a publish, finishes each when it is back, and keeps the data.
tags: [crash-recovery]
volumes: {a: {}}
steps:
  - pod: {name: first, volumes: a}
  - crash: {component: csi-node, as: unpublish, after: {csi: NodeUnpublishVolume}}
  - delete: {pod: first, wait: false}
  - await: {gate: unpublish}
  - restart: csi-node
  - await: {volume: a, detached: true}
  - crash: {component: csi-node, as: publish, after: {csi: NodePublishVolume}}
  - pod: {name: second, volumes: a, wait: false}
  - await: {gate: publish}
  - restart: csi-node
  - await: {pod: second, phase: Running}

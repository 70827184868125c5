# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A node plugin that dies with the answer to an unpublish finishes the removal when it is back.
tags: [crash-recovery]
modes: [filesystem]
volumes: {a: {}}
steps:
  - plug: a
  - crash: {component: csi-node, as: death, after: {csi: NodeUnpublishVolume, volume: a}}
  - unplug: {volumes: a, wait: false}
  - await: {gate: death}
  - restart: csi-node
  - await: {volume: a, detached: true}

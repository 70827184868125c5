# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A node plugin that dies before a publish disturbs no other disk, and finishes the plug when it is back.
tags: [crash-recovery]
modes: [block]
volumes: {a: {}, b: {}}
steps:
  - plug: a
  - crash: {component: csi-node, as: death, before: {csi: NodePublishVolume, volume: b}}
  - plug: {volumes: b, wait: false}
  - await: {gate: death}
  - restart: csi-node
  - await: {volume: b, phase: Ready}

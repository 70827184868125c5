# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A kubelet that dies while a disk is on its way disturbs no other, and brings it in when it is back.
tags: [crash-recovery]
volumes: {a: {}, b: {}}
steps:
  - plug: a
  - plug: {volumes: b, wait: false}
  - await: {volume: b, phase: AttachedToNode}
  - restart: kubelet
  - await: {volume: b, phase: Ready}

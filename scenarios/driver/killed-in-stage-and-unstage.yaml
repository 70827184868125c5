# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A driver that dies with the answer to an unstage, and to a stage, finishes each when it is back, and keeps the data.
tags: [crash-recovery]
volumes: {a: {}}
steps:
  - pod: {name: first, volumes: a}
  - crash: {component: csi-node, as: unstage, after: {csi: NodeUnstageVolume}}
  - delete: {pod: first, wait: false}
  - await: {gate: unstage}
  - restart: csi-node
  - await: {volume: a, detached: true}
  - crash: {component: csi-node, as: stage, after: {csi: NodeStageVolume}}
  - pod: {name: second, volumes: a, wait: false}
  - await: {gate: stage}
  - restart: csi-node
  - await: {pod: second, phase: Running}

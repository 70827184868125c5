# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A driver that is killed in the middle of an unstage, and of a stage, finishes each when it is back, and keeps the data.
tags: [crash-recovery]
# The first call shows how long one takes. The gate may miss the next two, and cannot miss the fourth.
volumes: {d: {count: 4}}
steps:
  - pod: {name: first, volumes: d}
  - crash: {component: csi-node, as: unstage, during: {csi: NodeUnstageVolume, nth: 2}}
  - delete: {pod: first, wait: false}
  - await: {gate: unstage}
  - restart: csi-node
  - await: {volume: d-1, detached: true}
  - await: {volume: d-2, detached: true}
  - await: {volume: d-3, detached: true}
  - await: {volume: d-4, detached: true}
  - crash: {component: csi-node, as: stage, during: {csi: NodeStageVolume}}
  - pod: {name: second, volumes: d, wait: false}
  - await: {gate: stage}
  - restart: csi-node
  - await: {pod: second, phase: Running}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A driver that is killed in the middle of an unpublish, and of a publish, finishes each when it is back, and keeps the data.
tags: [crash-recovery]
# The first call shows how long one takes. The gate may miss the next two, and cannot miss the fourth.
volumes: {d: {count: 4}}
steps:
  - pod: {name: first, volumes: d}
  - crash: {component: csi-node, as: unpublish, during: {csi: NodeUnpublishVolume, nth: 2}}
  - delete: {pod: first, wait: false}
  - await: {gate: unpublish}
  - restart: csi-node
  - await: {volume: d-1, detached: true}
  - await: {volume: d-2, detached: true}
  - await: {volume: d-3, detached: true}
  - await: {volume: d-4, detached: true}
  - crash: {component: csi-node, as: publish, during: {csi: NodePublishVolume}}
  - pod: {name: second, volumes: d, wait: false}
  - await: {gate: publish}
  - restart: csi-node
  - await: {pod: second, phase: Running}

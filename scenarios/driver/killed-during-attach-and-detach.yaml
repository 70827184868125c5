# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A driver that is killed in the middle of a detach, and of an attach, finishes each when it is back, and keeps the data.
tags: [crash-recovery]
# The first call shows how long one takes. The gate may miss the next two, and cannot miss the fourth.
volumes: {d: {count: 4}}
steps:
  - pod: {name: first, volumes: d}
  - crash: {component: csi-controller, as: detach, during: {csi: ControllerUnpublishVolume, nth: 2}}
  - delete: {pod: first, wait: false}
  - await: {gate: detach}
  - restart: csi-controller
  - await: {volume: d-1, detached: true}
  - await: {volume: d-2, detached: true}
  - await: {volume: d-3, detached: true}
  - await: {volume: d-4, detached: true}
  - crash: {component: csi-controller, as: attach, during: {csi: ControllerPublishVolume}}
  - pod: {name: second, volumes: d, wait: false}
  - await: {gate: attach}
  - restart: csi-controller
  - await: {pod: second, phase: Running}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A driver that dies with the answer to a detach, and to an attach, finishes each when it is back, and keeps the data.
tags: [crash-recovery]
volumes: {a: {}}
steps:
  - pod: {name: first, volumes: a}
  - crash: {component: csi-controller, as: detach, after: {csi: ControllerUnpublishVolume}}
  - delete: {pod: first, wait: false}
  - await: {gate: detach}
  - restart: csi-controller
  - await: {volume: a, detached: true}
  - crash: {component: csi-controller, as: attach, after: {csi: ControllerPublishVolume}}
  - pod: {name: second, volumes: a, wait: false}
  - await: {gate: attach}
  - restart: csi-controller
  - await: {pod: second, phase: Running}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk comes and goes although the controller plugin dies after its attach and before its detach.
tags: [crash-recovery]
modes: [block]
volumes: {a: {}}
steps:
  - crash: {component: csi-controller, as: attached, after: {csi: ControllerPublishVolume, volume: a}}
  - plug: {volumes: a, wait: false}
  - await: {gate: attached}
  - restart: csi-controller
  - await: {volume: a, phase: Ready}
  - crash: {component: csi-controller, as: detaching, before: {csi: ControllerUnpublishVolume, volume: a}}
  - unplug: a
  - await: {gate: detaching}
  - restart: csi-controller
  - await: {volume: a, detached: true}

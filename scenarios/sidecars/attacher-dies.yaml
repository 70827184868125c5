# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk comes and goes although the attacher dies with the answer to its attach, and to its detach.
modes: [block]
bindings: [immediate]
volumes: {a: {}}
steps:
  - crash: {component: attacher, as: attach, after: {csi: ControllerPublishVolume}}
  - plug: {volumes: a, wait: false}
  - await: {gate: attach}
  - restart: attacher
  - await: {volume: a, phase: Ready}
  - crash: {component: attacher, as: detach, after: {csi: ControllerUnpublishVolume}}
  - unplug: a
  - await: {gate: detach}
  - restart: attacher
  - plug: a

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: An attach that ends while the controller manager is down is undone if its pod is gone.
source: https://github.com/kubernetes/kubernetes/pull/96617
tags: [kubernetes]
modes: [filesystem]
volumes: {a: {}}
steps:
  - hold: {as: attach, csi: ControllerPublishVolume, volume: a}
  - pod: {name: user, volumes: a, wait: false}
  - await: {gate: attach}
  - crash: controller-manager
  - release: attach
  - await: {object: attachment/a, path: /status/attached, equals: true}
  - delete: {pod: user, force: true}
  - restart: controller-manager

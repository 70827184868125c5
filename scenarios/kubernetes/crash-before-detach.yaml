# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A volume that the Node's status no longer lists is still detached by the next controller manager.
source: https://github.com/kubernetes/kubernetes/pull/39732
tags: [kubernetes, founding]
requires: [attach]
modes: [filesystem]
volumes: {a: {}}
steps:
  - pod: {name: user, volumes: a}
  # The controller manager takes the volume out of the Node's status before it detaches.
  - crash:
      component: controller-manager
      as: death
      before: {api: delete, resource: volumeattachments, from: controller-manager}
  - delete: {pod: user}
  - await: {gate: death}
  - expect: {object: attachment/a, path: /status/attached, equals: true}
  - restart: controller-manager

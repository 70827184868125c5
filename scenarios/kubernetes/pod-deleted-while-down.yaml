# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: The volume of a pod that is deleted while the controller manager is down is detached once it is back.
source: https://github.com/kubernetes/kubernetes/pull/39732
tags: [kubernetes, founding]
modes: [filesystem]
volumes: {a: {}}
steps:
  - pod: {name: user, volumes: a}
  - crash: controller-manager
  - delete: {pod: user}
  - restart: controller-manager
  - await: {volume: a, detached: true}

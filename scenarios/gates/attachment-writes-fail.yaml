# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk comes and goes although the controller manager's first attempts to attach and detach are refused.
modes: [block]
requires: [attach]
volumes: {a: {}}
steps:
  - fail: {as: create, api: create, resource: volumeattachments, from: controller-manager, code: 500, times: 1}
  - fail: {as: delete, api: delete, resource: volumeattachments, from: controller-manager, code: 500, times: 1}
  - plug: a
  - unplug: a
  - await: {volume: a, detached: true}

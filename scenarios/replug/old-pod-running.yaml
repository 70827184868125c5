# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that is added again while it is Detaching from a pod that still runs comes back.
source: https://github.com/kubevirt/kubevirt/pull/17139
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: a
  - fail: {as: stays, api: delete, resource: pods, from: controller, code: 500}
  - unplug: {volumes: a, wait: false}
  - await: {gate: stays}
  - await: {volume: a, phase: Detaching}
  - plug: a
  - release: stays

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A controller that dies before it deletes the old attachment pod does so when it is back.
modes: [block]
bindings: [immediate]
volumes: {a: {}, b: {}}
steps:
  - plug: [a, b]
  - crash:
      component: controller
      as: dies
      before: {api: delete, resource: pods, from: controller}
  - unplug: {volumes: a, wait: false}
  - await: {gate: dies}
  - release: dies
  - restart: controller
  - await: {volume: a, detached: true}

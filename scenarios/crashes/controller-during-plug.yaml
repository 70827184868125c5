# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A controller that dies as it creates the next attachment pod finishes the handover when it is back.
modes: [block]
bindings: [immediate]
volumes: {a: {}, b: {}}
steps:
  - plug: a
  - crash:
      component: controller
      as: dies
      after: {api: create, resource: pods, from: controller}
  - plug: {volumes: b, wait: false}
  - await: {gate: dies}
  - release: dies
  - restart: controller
  - await: {volume: b, phase: Ready}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A mounter that dies between a mount and its report finishes the plug when it is back.
bindings: [immediate]
volumes: {a: {}, b: {}}
steps:
  - plug: a
  - crash:
      component: mounter
      as: dies
      before: {api: update, resource: virtualmachineinstances/status, from: mounter}
  - plug: {volumes: b, wait: false}
  - await: {gate: dies}
  - release: dies
  - restart: mounter
  - await: {volume: b, phase: Ready}

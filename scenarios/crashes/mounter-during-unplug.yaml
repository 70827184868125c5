# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A mounter that dies between an unmount and its report finishes the unplug when it is back.
bindings: [immediate]
volumes: {a: {}, b: {}}
steps:
  - plug: [a, b]
  - crash:
      component: mounter
      as: dies
      before: {api: update, resource: virtualmachineinstances/status, from: mounter}
  - unplug: {volumes: a, wait: false}
  - await: {gate: dies}
  - release: dies
  - restart: mounter
  - await: {volume: a, detached: true}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A removed disk keeps its pod and its status entry until a slow mounter has unmounted it.
source: https://github.com/kubevirt/kubevirt/pull/14998
modes: [block]
bindings: [immediate]
volumes: {a: {}, b: {}}
steps:
  - plug: a
  - hold: {as: late, api: watch, resource: virtualmachineinstances, from: mounter}
  - unplug: {volumes: a, wait: false}
  - await: {gate: late}
  # The status of a later change shows that the controller has dealt with this one.
  - plug: {volumes: b, wait: false}
  - await: {volume: b, phase: AttachedToNode}
  - release: late
  - await: {volume: a, detached: true}

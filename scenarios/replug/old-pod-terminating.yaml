# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that is added again while its old attachment pod is terminating comes back.
source: https://github.com/kubevirt/kubevirt/pull/16159
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: a
  - hold: {as: lingers, terminating: attachment-pod}
  - unplug: {volumes: a, wait: false}
  - await: {gate: lingers}
  - await: {volume: a, phase: Detaching}
  - plug: a
  - release: lingers

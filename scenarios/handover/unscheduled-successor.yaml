# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A plugged disk stays attached while the next attachment pod waits for a node.
source: https://github.com/kubevirt/kubevirt/pull/10275
tags: [founding]
volumes: {a: {}, b: {}}
steps:
  - plug: a
  - hold: {as: successor, scheduling: attachment-pod}
  - plug: {volumes: b, wait: false}
  - await: {gate: successor}
  - observe: 3s
  - release: successor
  - await: {volume: b, phase: Ready}

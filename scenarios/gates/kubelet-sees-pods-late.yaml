# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk stays in use while kubelet has not yet heard of the next attachment pod.
modes: [block]
volumes: {a: {}, b: {binding: immediate}}
steps:
  - plug: a
  - hold: {as: stale, api: watch, resource: pods, from: kubelet}
  - plug: {volumes: b, wait: false}
  - await: {gate: stale}
  - await: {object: attachment/b, path: /status/attached, equals: true}
  - release: stale
  - await: {volume: b, phase: Ready}

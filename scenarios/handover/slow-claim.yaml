# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A plugged disk stays attached while the next claim is slow to provision.
source: https://github.com/kubevirt/kubevirt/pull/10275
tags: [founding]
bindings: [immediate]
volumes: {a: {}, b: {}, clock: {}}
steps:
  - hold: {as: slow, csi: CreateVolume, volume: b}
  - plug: a
  - await: {gate: slow}
  - plug: {volumes: b, wait: false}
  - await: {object: vm/vm, path: /status/volumeStatus/1/name, equals: b}
  # However slow the cluster is, a detach of a takes less than another volume's whole round trip.
  - pod: {name: clock, volumes: clock}
  - delete: {pod: clock}
  - await: {volume: clock, detached: true}
  - release: slow
  - await: {volume: b, phase: Ready}

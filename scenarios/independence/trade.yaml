# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Two VMs on two nodes each keep one disk and trade another.
nodes: 2
modes: [block]
bindings: [immediate]
vms: {one: {node: 1}, two: {node: 2}}
volumes: {own-1: {}, own-2: {}, a: {}, b: {}}
steps:
  - parallel:
      - plug: {volumes: [own-1, a], vm: one}
      - plug: {volumes: [own-2, b], vm: two}
  # Neither VM may let its disk go before both have asked for the other's.
  - crash: controller
  - unplug: {volumes: a, vm: one, wait: false}
  - unplug: {volumes: b, vm: two, wait: false}
  - plug: {volumes: b, vm: one, wait: false}
  - plug: {volumes: a, vm: two, wait: false}
  - restart: controller
  - await: {volume: b, vm: one, phase: Ready}
  - await: {volume: a, vm: two, phase: Ready}

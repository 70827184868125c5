# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Two VMs on a node plug and unplug at the same time without disturbing each other.
tags: [smoke]
modes: [block]
vms: {left: {}, right: {}}
volumes: {a: {}, b: {mode: filesystem}}
steps:
  - parallel:
      - plug: {volumes: a, vm: left}
      - plug: {volumes: b, vm: right}
  - parallel:
      - unplug: {volumes: a, vm: left}
      - unplug: {volumes: b, vm: right}
  - plug: {volumes: a, vm: right}

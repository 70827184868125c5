# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: One claim in two VMs on a node, under different names, is mounted and unmounted separately for each.
source: https://github.com/kubernetes/kubernetes/pull/61549
tags: [founding, handover]
vms: {first: {}, second: {}}
volumes: {a: {}}
steps:
  - plug: {volumes: a, vm: first, as: one}
  - plug: {volumes: a, vm: second, as: two}
  - unplug: {volumes: two, vm: second}

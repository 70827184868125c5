# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A ReadWriteMany disk serves VMs on two nodes, which read each other's writes, and leaving one does not disturb the other.
tags: [multi-node]
nodes: 2
vms: {here: {node: 1}, there: {node: 2}}
volumes: {a: {accessMode: ReadWriteMany}}
steps:
  - plug: {volumes: a, vm: here}
  - plug: {volumes: a, vm: there}
  - unplug: {volumes: a, vm: here}
  - plug: {volumes: a, vm: here}

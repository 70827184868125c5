# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk moves to a VM on another node with its data intact.
tags: [smoke, multi-node]
nodes: 2
vms: {here: {node: 1}, there: {node: 2}}
volumes: {a: {}}
steps:
  - plug: {volumes: a, vm: here}
  - unplug: {volumes: a, vm: here}
  - plug: {volumes: a, vm: there}

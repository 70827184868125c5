# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: An instance whose node has rebooted fails, and leaves its plugged disk to the next VM.
nodes: 2
bindings: [immediate]
vms: {new: {}, old: {node: 2}}
volumes: {a: {}}
steps:
  - plug: {volumes: a, vm: old}
  - restart: {component: node, node: 2}
  - await: {vm: old, phase: Failed}
  - stop: old
  - plug: {volumes: a, vm: new}

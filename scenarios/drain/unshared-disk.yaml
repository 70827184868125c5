# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VM with the eviction strategy LiveMigrate holds a drain up until its ReadWriteOnce disk is unplugged.
nodes: 2
modes: [block]
bindings: [immediate]
vms: {vm: {node: 2, evictionStrategy: LiveMigrate}}
volumes: {a: {accessMode: ReadWriteMany}, own: {}}
steps:
  - plug: [a, own]
  - drain: {as: drained, node: 2, wait: false}
  - observe: 2s
  - expect: {vm: vm, node: 2}
  - unplug: own
  - await: {vm: vm, node: 1}

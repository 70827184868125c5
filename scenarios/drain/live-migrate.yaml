# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A drain moves a VM with the eviction strategy LiveMigrate, and its disk with it.
tags: [migration]
nodes: 2
bindings: [immediate]
vms: {vm: {node: 2, evictionStrategy: LiveMigrate}}
volumes:
  a: {accessMode: ReadWriteMany}
steps:
  - plug: a
  - drain: {as: drained, node: 2}
  - expect: {vm: vm, node: 1}
  - unplug: a

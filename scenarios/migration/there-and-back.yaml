# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VM moves to another node and back at once, and its disk has every write.
tags: [migration]
nodes: 2
bindings: [immediate]
volumes:
  a: {accessMode: ReadWriteMany}
steps:
  - plug: a
  - migrate: vm
  - migrate: vm
  - expect: {vm: vm, node: 1}
  - unplug: a
  - plug: a

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VM with the eviction strategy External stays on a drained node until somebody moves it.
nodes: 2
modes: [block]
bindings: [immediate]
vms: {vm: {node: 2, evictionStrategy: External}}
volumes:
  a: {accessMode: ReadWriteMany}
steps:
  - plug: a
  - drain: {as: drained, node: 2, wait: false}
  - await: {object: vm/vm, path: /status/evacuationNodeName, exists: true}
  - observe: 2s
  - expect: {vm: vm, node: 2}
  - migrate: vm

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Under LiveMigrateIfPossible, a drain moves the VM that can move and stops the one that cannot.
nodes: 2
modes: [block]
bindings: [immediate]
vms:
  moves: {node: 2, evictionStrategy: LiveMigrateIfPossible}
  stops: {node: 2, evictionStrategy: LiveMigrateIfPossible}
volumes: {a: {accessMode: ReadWriteMany}, own: {}}
steps:
  - plug: {volumes: a, vm: moves}
  - plug: {volumes: own, vm: stops}
  - drain: {as: drained, node: 2}
  - expect: {vm: moves, node: 1}
  - await: {volume: own, detached: true}

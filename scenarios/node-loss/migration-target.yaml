# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A guest goes on at the source when its migration's target node loses its power.
nodes: 2
modes: [block]
bindings: [immediate]
volumes: {a: {accessMode: ReadWriteMany}}
steps:
  - plug: a
  - hold: {as: copy, transfer: vm}
  - migrate: {vm: vm, as: move, wait: false}
  - await: {gate: copy}
  - restart: {component: node, node: 2}
  - await: {migration: move, phase: Failed}
  - release: copy
  - expect: {vm: vm, node: 1}

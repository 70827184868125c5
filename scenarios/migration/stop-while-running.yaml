# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VM that is stopped in the middle of a migration leaves nothing on either node, and its disk has every write.
nodes: 2
modes: [block]
bindings: [immediate]
volumes:
  a: {accessMode: ReadWriteMany}
steps:
  - plug: a
  - hold: {as: copy, transfer: vm}
  - migrate: {vm: vm, as: move, wait: false}
  - await: {gate: copy}
  - await: {migration: move, phase: Running}
  - stop: vm
  - release: copy
  - start: vm
  - plug: a

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A migration that is aborted in the phase Running leaves the guest on the source, and nothing on the target.
tags: [migration]
nodes: 2
bindings: [immediate]
volumes:
  a: {accessMode: ReadWriteMany}
steps:
  - plug: a
  - hold: {as: copy, transfer: vm}
  - migrate: {vm: vm, as: move, wait: false}
  - await: {gate: copy}
  - await: {migration: move, phase: Running}
  - delete: {migration: move}
  - release: copy
  - expect: {vm: vm, node: 1}

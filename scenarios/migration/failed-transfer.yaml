# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VM whose memory cannot be copied goes on at the source, and can move later.
tags: [migration]
nodes: 2
bindings: [immediate]
volumes:
  a: {accessMode: ReadWriteMany}
steps:
  - plug: a
  - fail: {as: copy, transfer: vm, code: 500}
  - migrate: {vm: vm, as: move, wait: false}
  - await: {migration: move, phase: Failed}
  - release: copy
  - expect: {vm: vm, node: 1}
  - migrate: vm

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: The source writes nothing after its memory has been copied, however late the target takes over.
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
  - hold: {as: late, api: watch, resource: configmaps, from: mounter, node: 2}
  - release: copy
  - await: {call: {api: update, resource: configmaps, from: mounter}}
  - observe: 2s
  - release: late
  - await: {migration: move, phase: Succeeded}

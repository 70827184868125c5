# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A plugged disk that grows while its VM migrates has its new size on the target.
nodes: 2
modes: [block]
bindings: [immediate]
volumes: {a: {accessMode: ReadWriteMany}}
steps:
  - plug: a
  - hold: {as: copy, transfer: vm}
  - migrate: {vm: vm, as: move, wait: false}
  - await: {gate: copy}
  - resize: {volume: a, size: 48Mi}
  - release: copy
  - await: {migration: move, phase: Succeeded}

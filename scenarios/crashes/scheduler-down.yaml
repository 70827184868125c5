# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk waits for a scheduler that is down, and the disk beside it stays.
modes: [filesystem]
volumes: {a: {}, b: {binding: immediate}}
steps:
  - plug: a
  - crash: scheduler
  - plug: {volumes: b, wait: false}
  - await: {volume: b, phase: AttachedToNode}
  - restart: scheduler
  - await: {volume: b, phase: Ready}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Disks keep working while the API server is down, and a change that it cut short is finished.
modes: [block]
# A controller manager that missed a deletion lets go of one of that pod's volumes a minute.
timeout: 3m
volumes: {a: {}, b: {}}
steps:
  - plug: a
  - plug: {volumes: b, wait: false}
  - await: {volume: b, phase: AttachedToNode}
  - restart: api-server
  - await: {volume: b, phase: Ready}

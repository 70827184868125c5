# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VM that has no state claim yet gets one, starts, and takes a disk.
modes: [block]
vms:
  vm: {persistentState: {binding: wffc, create: false}}
volumes: {a: {}}
steps:
  - plug: a

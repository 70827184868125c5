# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk keeps its data when it comes back under another name, and its old name can go to another disk.
volumes: {a: {binding: immediate}, b: {binding: immediate}}
steps:
  - plug: {volumes: a, as: data}
  - unplug: data
  - plug: {volumes: b, as: data}
  - plug: {volumes: a, as: old-data}

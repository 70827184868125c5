# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VM that is stopped with disks plugged leaves nothing behind, and its successor finds their data.
tags: [basic]
volumes: {a: {}, b: {}}
steps:
  - plug: [a, b]
  - stop: vm
  - await: {volume: a, detached: true}
  - start: vm
  - plug: a

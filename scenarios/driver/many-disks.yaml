# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: One VM takes 32 disks, and keeps the rest when one goes.
tags: [basic]
# Otherwise each claim would need a trigger pod.
bindings: [immediate]
timeout: 3m
volumes: {d: {count: 32}}
steps:
  - plug: d
  - unplug: d-1
  - await: {volume: d-1, detached: true}

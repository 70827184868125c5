# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A plug that begins while the backend is down ends once it is back, and data outlasts its restart.
tags: [crash-recovery]
volumes: {a: {}}
steps:
  - crash: backend
  - plug: {volumes: a, wait: false}
  - await: {call: {csi: CreateVolume}}
  - restart: backend
  - await: {volume: a, phase: Ready}
  - unplug: a
  - await: {volume: a, detached: true}
  - restart: backend
  - plug: a

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk can be added and removed, however its class binds.
tags: [smoke, basic]
bindings: [wffc, immediate]
volumes: {a: {}}
steps:
  - plug: a
  - unplug: a
  - await: {volume: a, detached: true}

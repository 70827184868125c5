# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A claim that does not exist keeps no removed disk attached.
modes: [block]
bindings: [immediate]
volumes: {late: {create: false}, a: {}}
steps:
  - plug: a
  - plug: {volumes: late, wait: false}
  - unplug: a

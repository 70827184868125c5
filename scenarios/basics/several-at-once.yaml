# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Disks that are added together all arrive, and leave together without disturbing the rest.
tags: [smoke, basic]
volumes: {a: {}, b: {}, c: {}}
steps:
  - plug: [a, b, c]
  - unplug: [a, c]

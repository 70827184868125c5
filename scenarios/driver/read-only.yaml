# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A filesystem that is asked for read-only takes no write.
tags: [basic]
# A driver that does not stage may format a new volume at its publish, and cannot do that read-only.
requires: [stage]
modes: [filesystem]
volumes: {a: {readOnly: true}}
steps:
  - pod: {name: p, volumes: a}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that was written from its first block to its last comes back whole.
tags: [basic]
# No multiple of a sector, so the driver has to round it up.
volumes: {a: {size: 68M}}
steps:
  - pod: {name: first, volumes: a, fill: true}
  - delete: {pod: first}
  - await: {volume: a, detached: true}
  - pod: {name: second, volumes: a}

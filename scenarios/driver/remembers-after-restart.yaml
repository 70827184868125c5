# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A driver that has restarted still knows its volumes, their data and the node that has each.
tags: [crash-recovery]
volumes: {a: {create: false}, other: {}}
steps:
  - pod: {name: p, volumes: other}
  - contract: {rules: in-use, volume: a, pod: p, restart: true}

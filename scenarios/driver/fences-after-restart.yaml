# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A driver that has restarted still refuses a single-node volume to a second node.
tags: [crash-recovery]
nodes: 2
modes: [filesystem]
volumes: {a: {create: false}, other: {}}
steps:
  - pod: {name: p, volumes: other}
  - contract: {rules: second-node, volume: a, pod: p, restart: true}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: The driver refuses a single-node volume to a second node.
tags: [contract]
nodes: 2
volumes: {a: {create: false}, other: {}}
steps:
  - pod: {name: p, volumes: other}
  - contract: {rules: second-node, volume: a, pod: p}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk whose node has rebooted is unpublished and unstaged there, although its mounts are gone, and works when it is used again.
tags: [node-loss]
nodes: 2
volumes: {a: {}}
steps:
  - pod: {name: before, volumes: a, node: 2}
  - restart: {component: node, node: 2}
  - delete: {pod: before}
  - await: {volume: a, detached: true}
  - pod: {name: after, volumes: a, node: 2}

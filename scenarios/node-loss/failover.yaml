# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk leaves a dead node that is out of service with every synced write, and that node cleans up when it is back.
tags: [node-loss]
nodes: 2
volumes: {a: {}}
steps:
  - pod: {name: old, volumes: a, node: 2}
  - crash: {component: node, node: 2}
  - outOfService: {as: fenced, node: 2}
  - delete: {pod: old, force: true}
  - await: {volume: a, detached: true}
  - pod: {name: new, volumes: a}
  - restart: {component: node, node: 2}
  - release: fenced

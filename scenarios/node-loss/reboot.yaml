# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk has every synced write after its node has lost its power, and is staged and published there anew.
source: https://github.com/longhorn/longhorn/issues/8009
tags: [node-loss]
nodes: 2
volumes: {a: {}}
steps:
  - pod: {name: before, volumes: a, node: 2}
  - crash: {component: node, node: 2}
  - delete: {pod: before, force: true}
  - pod: {name: after, volumes: a, node: 2, wait: false}
  - restart: {component: node, node: 2}
  - await: {pod: after, phase: Running}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A node that loses its power with the answer to a stage stages the disk again when it is back, and its pod starts.
tags: [node-loss]
nodes: 2
volumes: {a: {}}
steps:
  - pod: {name: first, volumes: a, node: 2}
  - delete: {pod: first}
  - await: {volume: a, detached: true}
  - crash: {component: node, node: 2, as: power, after: {csi: NodeStageVolume}}
  - pod: {name: second, volumes: a, node: 2, wait: false}
  - await: {gate: power}
  - restart: {component: node, node: 2}
  - await: {pod: second, phase: Running}

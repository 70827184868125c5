# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A driver detaches a disk from a dead node whose Node has been deleted, and serves the node again when it is back.
tags: [node-loss]
nodes: 2
modes: [block]
volumes: {a: {}}
steps:
  - pod: {name: old, volumes: a, node: 2}
  - crash: {component: node, node: 2}
  - outOfService: {as: fenced, node: 2}
  - hold: {as: detach, csi: ControllerUnpublishVolume}
  - delete: {pod: old, force: true}
  - await: {gate: detach}
  - delete: {node: 2}
  - release: detach
  - await: {volume: a, detached: true}
  - pod: {name: new, volumes: a}
  - restart: {component: node, node: 2}
  - release: fenced
  - delete: {pod: new}
  - pod: {name: back, volumes: a, node: 2}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that returns to a node has what another node wrote meanwhile, although the driver restarts under each.
tags: [multi-node]
nodes: 2
volumes: {a: {}}
steps:
  - pod: {name: first, volumes: a, node: 2}
  - restart: csi-controller
  - delete: {pod: first}
  - pod: {name: second, volumes: a}
  - restart: {component: csi-node, node: 2}
  - delete: {pod: second}
  - pod: {name: third, volumes: a, node: 2}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that is being written goes on working through a restart of the node plugin, and keeps its data.
tags: [crash-recovery]
volumes: {a: {}}
steps:
  - pod: {name: first, volumes: a, fill: true}
  - crash: csi-node
  - observe: 1s
  - restart: csi-node
  - observe: 1s
  - delete: {pod: first}
  - await: {volume: a, detached: true}
  - pod: {name: second, volumes: a}

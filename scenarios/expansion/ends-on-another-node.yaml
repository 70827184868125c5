# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that has grown in the backend alone is grown by the next node that gets it.
tags: [expansion]
nodes: 2
volumes: {a: {}}
steps:
  - pod: {name: before, volumes: a, fill: true}
  - delete: {pod: before}
  - await: {volume: a, detached: true}
  - lose: {as: lost, csi: ControllerExpandVolume, times: 1}
  - resize: {volume: a, size: 48Mi}
  - pod: {name: after, volumes: a, node: 2}

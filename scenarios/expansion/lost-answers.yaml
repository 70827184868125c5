# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that is full of data grows under its pod, although the first answer to each expansion is lost.
tags: [expansion]
volumes: {a: {}}
steps:
  - pod: {name: writer, volumes: a, fill: true}
  - lose: {as: controller, csi: ControllerExpandVolume, times: 1}
  - lose: {as: node, csi: NodeExpandVolume, times: 1}
  - resize: {volume: a, size: 48Mi}
  - delete: {pod: writer}
  - await: {volume: a, detached: true}
  - pod: {name: reader, volumes: a}

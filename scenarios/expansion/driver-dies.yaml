# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A driver that dies with the answer to each expansion finishes it when it is back.
tags: [expansion]
volumes: {a: {}}
steps:
  - pod: {name: writer, volumes: a}
  - crash: {component: csi-controller, as: controller, after: {csi: ControllerExpandVolume}}
  - resize: {volume: a, size: 48Mi, wait: false}
  - await: {gate: controller}
  - crash: {component: csi-node, as: node, after: {csi: NodeExpandVolume}}
  - restart: csi-controller
  - await: {gate: node}
  - restart: csi-node

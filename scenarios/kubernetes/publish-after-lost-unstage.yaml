# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A volume whose unstage keeps timing out is staged again for the next pod.
source: https://github.com/kubernetes/kubernetes/pull/100183
tags: [kubernetes]
requires: [stage]
modes: [filesystem]
volumes: {a: {}}
steps:
  - pod: {name: first, volumes: a}
  - lose: {as: unstage, csi: NodeUnstageVolume, volume: a}
  - delete: {pod: first, wait: false}
  - await: {gate: unstage}
  - pod: {name: second, volumes: a, wait: false}
  - await: {call: {csi: NodePublishVolume, volume: a}, hits: 2}
  - release: unstage
  - await: {pod: second, phase: Running}

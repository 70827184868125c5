%YAML 1.2
---
Version: "1"
description: >
  A file with anchors, merges
  and every way to spell a value.
source: https://bugs.example/12
tags: [7, 007, no, !!str 1.10]
nodes: 0x2
modes: Block
volumes:
  a: &big {size: 1Gi, parameters: {replicas: 2}}
  d: {<<: *big, count: 2}
steps:
  - &plug
    plug: {<<: {wait: false}, volumes: [a, d]}
  - UNPLUG: [a, d]
  - *plug
  - repeat: {times: +3, steps: {restart: {component: kubelet, node: 2}}}
  - patch: {object: node/1, merge: {spec: {unschedulable: true, taints: }}}
  - parallel: [observe: 1.5s, await: {volume: d-1, phase: ready}]
...

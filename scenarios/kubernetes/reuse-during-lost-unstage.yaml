# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A volume wanted again while its unstage times out is staged again before it is published.
source: https://github.com/kubernetes/kubernetes/pull/100183
tags: [kubernetes]
modes: [filesystem]
volumes: {a: {}}
steps:
  - pod: {name: first, volumes: a}
  - hold: {as: unstage, csi: NodeUnstageVolume, volume: a, reply: true}
  - delete: {pod: first, wait: false}
  - await: {gate: unstage}
  - pod: {name: second, volumes: a, wait: false}
  - await: {object: pod/second, path: /status/startTime, exists: true}
  - observe: 1s
  - release: {gate: unstage, answer: DeadlineExceeded}
  - await: {pod: second, phase: Running}

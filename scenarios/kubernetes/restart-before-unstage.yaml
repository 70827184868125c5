# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A kubelet that dies between unpublish and unstage still unstages before the detach.
source: https://github.com/kubernetes/kubernetes/issues/121937
tags: [kubernetes]
modes: [filesystem]
# Every step has its own limit, so this one only ends the wait for a mount that never goes.
timeout: 5s
volumes: {a: {}}
steps:
  - pod: {name: user, volumes: a, within: 30s}
  - crash: {component: kubelet, as: death, before: {csi: NodeUnstageVolume, volume: a}}
  - delete: {pod: user, wait: false, within: 30s}
  - await: {gate: death, within: 30s}
  - restart: kubelet
  - await: {object: pod/user, path: /metadata, exists: false, within: 30s}
  - await: {object: attachment/a, path: /metadata, exists: false, within: 30s}
knownFailures:
  - {invariant: csi-order, kind: still-staged, volume: a, url: "https://github.com/kubernetes/kubernetes/issues/121937"}
  - {invariant: no-orphans, kind: [stage-left, mount-left, loop-device-left], volume: a, url: "https://github.com/kubernetes/kubernetes/issues/121937"}

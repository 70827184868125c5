# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A single-node volume whose detach has failed is not attached to another node meanwhile.
source: https://github.com/kubernetes/kubernetes/pull/124334
tags: [kubernetes]
nodes: 2
modes: [filesystem]
volumes: {a: {}}
steps:
  - pod: {name: first, volumes: a}
  - fail: {as: stuck, csi: ControllerUnpublishVolume, volume: a, code: DeadlineExceeded}
  - delete: {pod: first}
  - await: {gate: stuck}
  - pod: {name: second, volumes: a, node: 2, wait: false}
  # A correct controller manager shows nothing but that it waits.
  - observe: 5s
  - release: stuck
knownFailures:
  - {invariant: csi-order, kind: second-node, volume: a, url: "https://github.com/kubernetes/kubernetes/pull/124334"}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Two PVs for one raw block disk share its staging path.
source: https://github.com/kubernetes/kubernetes/issues/105899
tags: [kubernetes]
requires: [stage]
modes: [block]
volumes: {a: {}, b: {sameDiskAs: a}}
steps:
  - pod: {name: first, volumes: a}
  - pod: {name: second, volumes: b, wait: false}
  - await: {call: {csi: NodePublishVolume, volume: b}, hits: 2}
  # With the bug it would never start.
  - delete: {pod: second}
knownFailures:
  # The fix covers only filesystem volumes.
  - {invariant: csi-order, kind: [not-staged, second-staging-path], volume: a, url: "https://github.com/kubernetes/kubernetes/issues/105899"}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A pod that names one claim twice starts.
source: https://github.com/kubernetes/kubernetes/issues/127004
tags: [kubernetes]
modes: [filesystem]
volumes: {a: {}}
steps:
  - pod: {name: user, volumes: a, twice: a, wait: false}
  - await: {call: {csi: NodePublishVolume, volume: a}}
  - await: {pod: user, phase: Running, within: 10s}
knownFailures:
  - {invariant: converges, kind: not-running, pod: user, until: rest, url: "https://github.com/kubernetes/kubernetes/issues/127004"}

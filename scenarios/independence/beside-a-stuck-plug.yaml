# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk arrives although another that was plugged before it cannot be published.
volumes: {stuck: {}, a: {}}
modes: [block]
bindings: [wffc, immediate]
steps:
  - hold: {as: publish, csi: NodePublishVolume, volume: stuck}
  - plug: {volumes: stuck, wait: false}
  - await: {gate: publish}
  - plug: a
  - release: publish
  - await: {volume: stuck, phase: Ready}
knownFailures:
  - {invariant: converges, kind: disk-not-ready, volume: a, until: steps, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/issues/16937"}

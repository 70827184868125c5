# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk arrives although another that was plugged after it cannot be published.
source: https://github.com/kubevirt/kubevirt/issues/16937
modes: [filesystem]
bindings: [immediate]
volumes: {a: {}, stuck: {}}
steps:
  - hold: {as: first, csi: NodePublishVolume, volume: a}
  - hold: {as: second, csi: NodePublishVolume, volume: stuck}
  - plug: {volumes: a, wait: false}
  - await: {gate: first}
  - plug: {volumes: stuck, wait: false}
  - await: {volume: stuck, phase: AttachedToNode}
  - release: first
  - await: {volume: a, phase: Ready}
  - await: {gate: second}
knownFailures:
  - {invariant: converges, kind: disk-not-ready, volume: a, until: steps, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/issues/16937"}

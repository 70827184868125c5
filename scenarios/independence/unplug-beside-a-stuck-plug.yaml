# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk leaves its node although another cannot be published.
modes: [block]
bindings: [immediate]
volumes: {stays: {}, a: {}, stuck: {}}
steps:
  - plug: [stays, a]
  - hold: {as: publish, csi: NodePublishVolume, volume: stuck}
  - plug: {volumes: stuck, wait: false}
  - await: {gate: publish}
  - unplug: a
  - await: {volume: a, detached: true}
knownFailures:
  - {invariant: converges, kind: not-removed, volume: a, until: steps, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/vmi/volume-hotplug.go#L97"}

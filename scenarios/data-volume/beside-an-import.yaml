# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Disks come and go while the import of another is held.
modes: [block]
bindings: [wffc, immediate]
volumes: {a: {}, b: {}, image: {kind: DataVolume, create: false}}
steps:
  - plug: a
  - hold: {as: import, importing: image}
  - create: {claim: image}
  - plug: {volumes: image, wait: false}
  - await: {gate: import}
  - plug: b
  - unplug: a
  - release: import
  - await: {volume: image, phase: Ready}
knownFailures:
  - {invariant: converges, kind: disk-not-ready, volume: b, until: steps, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/vmi/storage.go#L249"}

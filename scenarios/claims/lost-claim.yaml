# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A claim that has lost its volume holds up no other disk, and its status says why it waits.
modes: [block]
volumes: {lost: {binding: immediate}, a: {}}
steps:
  - await: {object: claim/lost, path: /status/phase, equals: Bound}
  - patch: {object: pv/lost, merge: {spec: {persistentVolumeReclaimPolicy: Retain}}}
  - delete: {pv: lost}
  # Only now: until the PV is being deleted, its protection would be put back.
  - patch: {object: pv/lost, merge: {metadata: {finalizers: null}}}
  - await: {object: claim/lost, path: /status/phase, equals: Lost}
  - plug: {volumes: lost, wait: false}
  - plug: a
  - expect: {volume: lost, phase: Pending}
knownFailures:
  - {invariant: converges, kind: [no-status, disk-not-ready], until: rest, volume: a, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/vmi/volume-hotplug.go#L177"}

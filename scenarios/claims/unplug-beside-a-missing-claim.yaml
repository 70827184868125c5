# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A claim that does not exist keeps no removed disk attached.
modes: [block]
bindings: [immediate]
volumes: {late: {create: false}, a: {}}
steps:
  - plug: a
  - plug: {volumes: late, wait: false}
  - unplug: a
knownFailures:
  - {invariant: converges, kind: [not-removed, no-status, disk-not-ready], subject: kubevirt, url: &bug "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/vmi/volume-hotplug.go#L177"}
  - {invariant: no-orphans, kind: [pod-left, status-entry-left, disk-left-in-launcher, device-rule-left, volume-attachment-left, node-status-left, attach-left, stage-left, publish-left, mount-left, loop-device-left], subject: kubevirt, url: *bug}

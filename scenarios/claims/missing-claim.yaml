# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A claim that does not exist holds up no other disk, and its disk arrives once it does.
modes: [block]
volumes: {late: {create: false}, a: {}}
steps:
  - plug: {volumes: late, wait: false}
  - plug: a
  - expect: {object: vm/vm, path: /status/volumeStatus/1/reason, equals: FailedPvcNotFound}
  - create: {claim: late}
  - await: {volume: late, phase: Ready}
knownFailures:
  - {invariant: converges, kind: [no-status, disk-not-ready], until: rest, volume: a, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/vmi/volume-hotplug.go#L177"}

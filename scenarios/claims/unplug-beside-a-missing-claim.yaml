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
  - {invariant: converges, subject: kubevirt, url: &bug "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/vmi/volume-hotplug.go#L177"}
  - {invariant: no-orphans, subject: kubevirt, url: *bug}

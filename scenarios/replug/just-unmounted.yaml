# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that is added again after its unmount, before the controller has seen that, comes back.
modes: [block]
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: a
  - crash: controller
  - unplug: {volumes: a, wait: false}
  - await: {volume: a, phase: UnMountedFromPod}
  - plug: {volumes: a, wait: false}
  - restart: controller
  - await: {volume: a, phase: Ready}
knownFailures:
  - {invariant: converges, kind: disk-not-ready, until: rest, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/vmi/volume-hotplug.go#L281"}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A name that comes back with another claim, before its old attachment pod is gone, gets the new disk.
modes: [block]
bindings: [immediate]
volumes: {a: {}, b: {}}
steps:
  - plug: {volumes: a, as: data}
  - crash: controller
  - crash: mounter
  - unplug: {volumes: data, wait: false}
  - plug: {volumes: b, as: data, wait: false}
  - restart: controller
  - restart: mounter
knownFailures:
  - {invariant: converges, kind: [no-status, disk-not-ready, disk-not-working, not-removed], subject: kubevirt, url: &bug "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/vmi/volume-hotplug.go#L415"}
  - {invariant: phase-order, kind: [status-entry-lost, status-gone-before-pod, illegal-phase], subject: kubevirt, url: *bug}

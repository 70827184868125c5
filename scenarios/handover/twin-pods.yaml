# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Of two attachment pods that were made for the same disks, one goes.
modes: [block]
bindings: [immediate]
volumes: {a: {}}
steps:
  - await: {object: claim/a, path: /status/phase, equals: Bound}
  # A controller that gets no answer, and trusts its view that there is no pod, makes another.
  - hold: {as: stale, api: watch, resource: pods, from: controller}
  - lose: {as: lost, api: create, resource: pods, from: controller, times: 1}
  - plug: {volumes: a, wait: false}
  - await: {gate: stale}
  - observe: 2s
  - release: stale
  - await: {volume: a, phase: Ready}
knownFailures:
  - {invariant: no-orphans, kind: pod-left, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/vmi/volume-hotplug.go#L52"}

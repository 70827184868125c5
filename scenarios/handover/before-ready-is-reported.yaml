# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that the guest has just opened stays there while the next attachment pod cannot be made.
modes: [block]
bindings: [immediate]
volumes: {a: {}, b: {}}
steps:
  - hold: {as: ready, api: update, resource: virtualmachineinstances/status, from: mounter, nth: 2}
  - plug: {volumes: a, wait: false}
  - await: {gate: ready}
  - fail: {as: successor, api: create, resource: pods, from: controller, code: 500}
  - plug: {volumes: b, wait: false}
  - await: {gate: successor}
  - await: {volume: b, phase: Bound}
  - release: ready
  - observe: 1s
  - release: successor
  # So many failures may have put the controller's next try off for minutes.
  - patch: {object: vm/vm, merge: {metadata: {annotations: {plugfest.test/woken: "true"}}}}
  - await: {volume: b, phase: Ready}
knownFailures:
  - {invariant: stays-attached, kind: [taken-out, taken-out-after-fallback], volume: a, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/vmi/storage.go#L137"}

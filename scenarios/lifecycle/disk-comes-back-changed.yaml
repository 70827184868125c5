# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that was detached under its guest works again when it comes back as another device.
source: https://github.com/kubevirt/kubevirt/issues/9263
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: a
  - crash: controller
  - delete: {attachmentPod: vm}
  - await: {volume: a, detached: true}
allow:
  - {invariant: converges, kind: disk-not-working, until: steps, reason: A driver may refuse to take a disk from a guest that has it open.}
# A filesystem only: the new attachment pod lists the volume, and does not mount it.
knownFailures:
  - {invariant: converges, kind: disk-not-working, volume: a, until: rest, sometimes: true, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/pull/5649"}

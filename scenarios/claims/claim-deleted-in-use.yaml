# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk whose claim is being deleted keeps working, and holds up no other.
# Only an attachment keeps Kubernetes from deleting the volume before it is unstaged.
requires: [attach]
modes: [filesystem]
volumes: {a: {}, b: {}}
steps:
  - plug: a
  - delete: {claim: a}
  - plug: b
  - unplug: a
  - await: {object: claim/a, path: /metadata, exists: false}
knownFailures:
  - {invariant: converges, kind: [no-status, disk-not-ready], until: rest, volume: b, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/vmi/volume-hotplug.go#L177"}

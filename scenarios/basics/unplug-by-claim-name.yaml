# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A request to remove a disk by the name of its claim is turned down, since it would remove nothing.
modes: [block]
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: {volumes: a, as: data}
  - unplug: {volumes: a, as: a, refused: true}
knownFailures:
  - {invariant: converges, kind: [not-removed, unmet-condition, no-status], subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-api/rest/volumes.go#L324"}

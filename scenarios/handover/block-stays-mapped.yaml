# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Each new attachment pod maps the block disks that the guest already has.
source: https://github.com/kubevirt/kubevirt/pull/9269
modes: [block]
bindings: [immediate]
volumes: {a: {}, b: {}}
steps:
  - plug: a
  - plug: b

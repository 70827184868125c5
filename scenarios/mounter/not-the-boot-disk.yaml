# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: The guest gets the disk that was asked for, not its boot disk from the same storage.
source: https://github.com/kubevirt/kubevirt/pull/9591
modes: [block]
bindings: [immediate]
vms:
  vm: {disks: [boot]}
volumes: {boot: {}, a: {}}
steps:
  - plug: a

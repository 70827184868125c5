# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A request that makes no sense is turned down, and changes nothing.
source: https://github.com/kubevirt/kubevirt/pull/9133
modes: [block]
vms:
  vm: {disks: [boot]}
volumes: {boot: {}, a: {}, b: {}}
steps:
  - plug: a
  - plug: {volumes: a, as: again, refused: true}
  - plug: {volumes: b, as: a, refused: true}
  - unplug: {volumes: boot, refused: true}
  - unplug: {volumes: b, refused: true}

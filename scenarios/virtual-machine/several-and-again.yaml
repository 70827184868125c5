# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Several disks of a VirtualMachine come and go, and some of them come back with their data.
bindings: [immediate]
vms: {vm: {kind: VirtualMachine}}
volumes: {a: {kind: DataVolume}, b: {kind: DataVolume}, c: {}}
steps:
  - plug: [a, b, c]
  - unplug: [a, c]
  - plug: [c, a]
  - unplug: [a, b, c]

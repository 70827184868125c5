# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VM moves with the disk that it booted from and two that were plugged, and can then unplug them.
tags: [migration]
nodes: 2
vms: {vm: {disks: [boot]}}
volumes:
  boot: {accessMode: ReadWriteMany}
  a: {accessMode: ReadWriteMany}
  b: {accessMode: ReadWriteMany}
steps:
  - plug: [a, b]
  - migrate: {vm: vm, node: 2}
  - unplug: a
  - unplug: b

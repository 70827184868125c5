# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Hotplug leaves the disk that the VM booted from alone.
source: https://github.com/kubevirt/kubevirt/issues/8699
tags: [basic]
vms:
  vm: {disks: [boot]}
volumes: {boot: {}, a: {}}
steps:
  - plug: a
  - unplug: a

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Two VMs on a node that give different disks the same name each get their own, and keep it when the other's goes.
bindings: [immediate]
vms: {left: {}, right: {}}
volumes: {a: {}, b: {}}
steps:
  - plug: {volumes: a, vm: left, as: data}
  - plug: {volumes: b, vm: right, as: data}
  - unplug: {volumes: data, vm: left}
  - await: {volume: a, detached: true}

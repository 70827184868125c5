# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A mounter that was down while a VM was deleted takes the VM's disks out when it is back.
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: a
  - crash: mounter
  - stop: {vm: vm, wait: false}
  - observe: 1s
  - restart: mounter
  - await: {volume: a, detached: true}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A persistent disk is back with its data after a restart and can be unplugged, and a temporary one is gone.
bindings: [immediate]
vms: {vm: {kind: VirtualMachine}}
volumes: {kept: {}, temporary: {}}
steps:
  - plug: kept
  - plug: {volumes: temporary, persist: false}
  - restart: {vm: vm}
  - await: {volume: temporary, detached: true}
  - unplug: kept

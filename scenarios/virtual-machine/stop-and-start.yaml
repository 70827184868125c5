# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VirtualMachine that is stopped gives its disks up, and has those of its template when it starts.
modes: [block]
bindings: [immediate]
hotplug: declarative
vms: {vm: {kind: VirtualMachine, persistentState: immediate}}
volumes: {kept: {}, dropped: {}, added: {}}
steps:
  - plug: [kept, dropped]
  - stop: vm
  - await: {volume: kept, detached: true}
  - unplug: dropped
  - plug: added
  - start: vm

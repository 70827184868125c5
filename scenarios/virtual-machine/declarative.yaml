# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A claim and a DataVolume are plugged into a running VirtualMachine by a change of its template, and unplugged again.
bindings: [immediate]
hotplug: declarative
vms: {vm: {kind: VirtualMachine}}
volumes: {a: {}, image: {kind: DataVolume}}
steps:
  - await: {vm: vm, phase: Running}
  - plug: a
  - plug: image
  - unplug: a
  - unplug: image

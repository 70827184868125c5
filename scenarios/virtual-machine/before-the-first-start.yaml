# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Disks are plugged into a VirtualMachine that has never run, and it starts with those that were not unplugged.
modes: [block]
bindings: [immediate]
vms: {vm: {kind: VirtualMachine, autostart: false}}
volumes: {a: {}, image: {kind: DataVolume}, b: {}, other-image: {kind: DataVolume}}
steps:
  - plug: [a, image, b, other-image]
  - unplug: [b, other-image]
  - start: vm
  - unplug: [a, image]

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Disks that are plugged by a request while a VirtualMachine starts reach its guest.
modes: [block]
bindings: [immediate]
hotplug: requests
vms: {vm: {kind: VirtualMachine, autostart: false}}
volumes: {a: {mode: filesystem}, image: {kind: DataVolume, mode: filesystem}, raw: {kind: DataVolume}}
steps:
  - start: {wait: false}
  - plug: [a, image, raw]
  - unplug: [a, image, raw]

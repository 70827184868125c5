# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VirtualMachine and its instance have the same disks after many plugs and unplugs at once, and take further requests.
source: https://github.com/harvester/harvester/issues/9761
modes: [block]
bindings: [immediate]
vms: {vm: {kind: VirtualMachine}}
volumes: {old: {count: 3}, new: {count: 3}}
steps:
  - plug: old
  - parallel:
      - unplug: old-1
      - plug: new-1
      - unplug: old-2
      - plug: new-2
      - unplug: old-3
      - plug: new-3
  - plug: old-1
  - unplug: new-1

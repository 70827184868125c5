# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that is still on its way when its VirtualMachine restarts arrives in the next instance.
modes: [block]
bindings: [immediate]
vms: {vm: {kind: VirtualMachine}}
volumes: {a: {}, b: {}}
steps:
  - plug: a
  - hold: {as: publish, csi: NodePublishVolume, volume: b}
  - plug: {volumes: b, wait: false}
  - await: {gate: publish}
  - restart: {vm: vm, wait: false}
  - release: publish

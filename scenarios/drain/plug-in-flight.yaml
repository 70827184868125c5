# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that is on its way when the VM's node is drained arrives on the other node.
nodes: 2
modes: [block]
bindings: [immediate]
vms: {vm: {node: 2, evictionStrategy: LiveMigrate}}
volumes:
  a: {accessMode: ReadWriteMany}
  b: {accessMode: ReadWriteMany}
steps:
  - plug: a
  - hold: {as: publish, csi: NodePublishVolume, volume: b, node: 2}
  - plug: {volumes: b, wait: false}
  - await: {gate: publish}
  - drain: {as: drained, node: 2, wait: false}
  - await: {vm: vm, node: 1}
  - await: {volume: b, phase: Ready}

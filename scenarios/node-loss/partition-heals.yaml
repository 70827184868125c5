# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A guest goes on writing while its node is cut off, and a plug and an unplug from that time complete afterwards.
nodes: 2
bindings: [immediate]
vms: {vm: {node: 2}}
volumes: {a: {}, b: {}, c: {}}
steps:
  - plug: [a, b]
  - partition: {as: cut, node: 2}
  - unplug: {volumes: b, wait: false}
  - plug: {volumes: c, wait: false}
  - observe: 2s
  - release: cut
  - await: {volume: c, phase: Ready}
  - await: {volume: b, detached: true}

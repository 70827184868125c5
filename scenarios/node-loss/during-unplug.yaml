# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A node that loses its power between the unpublish and the unstage of a disk gives the disk up when it is back.
nodes: 2
bindings: [immediate]
vms: {vm: {node: 2}}
volumes: {a: {}}
steps:
  - plug: a
  - crash: {component: node, node: 2, as: power, before: {csi: NodeUnstageVolume}}
  - unplug: {volumes: a, wait: false}
  - await: {gate: power}
  - restart: {component: node, node: 2}
  - await: {volume: a, detached: true}
  - pod: {name: next, volumes: a}

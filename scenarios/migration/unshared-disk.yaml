# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VM with a ReadWriteOnce disk is refused a migration, and may move once that is unplugged.
nodes: 2
modes: [block]
bindings: [immediate]
volumes: {a: {accessMode: ReadWriteMany}, own: {}}
steps:
  - plug: [a, own]
  - migrate: {vm: vm, refused: true}
  - unplug: own
  - migrate: vm

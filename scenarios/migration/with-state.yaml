# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VirtualMachine moves with its state claim and a disk of each mode, and has them all after a restart.
nodes: 2
modes: [block]
bindings: [immediate]
vms:
  vm: {kind: VirtualMachine, persistentState: {accessMode: ReadWriteMany, binding: immediate}}
volumes:
  raw: {accessMode: ReadWriteMany, mode: block}
  file: {accessMode: ReadWriteMany, mode: filesystem}
steps:
  - plug: [raw, file]
  - migrate: vm
  - restart: {vm: vm}

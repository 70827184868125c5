# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VM's persistent state is there again when the VM is, however its class binds.
tags: [smoke]
modes: [filesystem]
bindings: [wffc, immediate]
vms:
  vm: {persistentState: {}}
steps:
  - stop: vm
  - start: vm

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A controller that dies before it has changed the template carries the request out when it is back.
modes: [block]
bindings: [immediate]
vms: {vm: {kind: VirtualMachine}}
volumes: {a: {}}
steps:
  - await: {vm: vm, phase: Running}
  - crash: controller
  - plug: {volumes: a, wait: false}
  - restart: controller
  - await: {volume: a, phase: Ready}
  - restart: {vm: vm}

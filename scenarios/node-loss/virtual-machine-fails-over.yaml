# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VirtualMachine leaves a dead node that is out of service, and its plugged disk comes with it.
nodes: 2
bindings: [immediate]
vms: {vm: {kind: VirtualMachine, node: 2}}
volumes: {a: {}}
steps:
  - plug: a
  - crash: {component: node, node: 2}
  - outOfService: {as: fenced, node: 2}
  - parallel:
      - delete: {launcherPod: vm, node: 2, force: true, wait: false}
      - delete: {attachmentPod: vm, node: 2, force: true, wait: false}
  - await: {vm: vm, node: 1}
  - await: {volume: a, phase: Ready}
  - restart: {component: node, node: 2}
  - release: fenced

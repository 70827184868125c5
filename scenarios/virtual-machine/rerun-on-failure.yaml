# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Under the run strategy RerunOnFailure, an instance that has failed is replaced, and its disk comes back.
modes: [block]
bindings: [immediate]
vms: {vm: {kind: VirtualMachine, runStrategy: RerunOnFailure}}
volumes: {a: {}}
steps:
  - plug: a
  - delete: {launcherPod: vm}

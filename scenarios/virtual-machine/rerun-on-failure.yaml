# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Under the run strategy RerunOnFailure, an instance that has failed is replaced, and its disk comes back.
modes: [block]
bindings: [immediate]
vms: {vm: {kind: VirtualMachine, runStrategy: RerunOnFailure}}
volumes: {a: {}}
steps:
  - plug: a
  # With a grace period, QEMU would shut down, and the instance would have succeeded.
  - delete: {launcherPod: vm, force: true}

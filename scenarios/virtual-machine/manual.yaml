# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Under the run strategy Manual, an instance that has lost its launcher gives its disk up and is not replaced.
modes: [block]
bindings: [immediate]
vms: {vm: {kind: VirtualMachine, runStrategy: Manual}}
volumes: {a: {}}
steps:
  - plug: a
  - delete: {launcherPod: vm}
  - await: {volume: a, detached: true}
  - observe: 2s
  - expect: {object: launcherPod/vm, path: /metadata, exists: false}
  - stop: vm
  - start: vm

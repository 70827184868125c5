# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VirtualMachine boots from a DataVolume once that is imported.
source: https://github.com/kubevirt/kubevirt/pull/12193
modes: [block]
bindings: [wffc, immediate]
vms: {vm: {kind: VirtualMachine, runStrategy: RerunOnFailure, disks: [boot], autostart: false}}
volumes: {boot: {kind: DataVolume, usePopulator: false, create: false}}
steps:
  - hold: {as: import, importing: boot}
  - create: {claim: boot}
  - start: {wait: false}
  - await: {gate: import}
  - observe: 1s
  - release: import
  - await: {vm: vm, phase: Running}

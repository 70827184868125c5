# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VirtualMachine starts with a plugged DataVolume that waits for its first consumer.
source: https://github.com/kubevirt/kubevirt/pull/13297
modes: [filesystem]
bindings: [wffc]
vms: {vm: {kind: VirtualMachine, autostart: false}}
volumes: {image: {kind: DataVolume, usePopulator: false}}
steps:
  - plug: image
  - start: vm

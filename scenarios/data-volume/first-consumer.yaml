# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A DataVolume that waits for its first consumer is imported on the VM's node when it is plugged.
bindings: [wffc]
nodes: 2
vms: {vm: {node: 2}}
volumes: {image: {kind: DataVolume, usePopulator: false}}
steps:
  - plug: image
  - unplug: image

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A DataVolume that a populator fills is imported when it is plugged, and a disk beside it stays.
bindings: [wffc]
volumes: {a: {}, image: {kind: DataVolume, usePopulator: true}}
steps:
  - plug: a
  - plug: image
  - unplug: image

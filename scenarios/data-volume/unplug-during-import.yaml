# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A DataVolume that is unplugged during its import can be plugged again.
modes: [filesystem]
bindings: [wffc]
volumes: {image: {kind: DataVolume, usePopulator: false, create: false}}
steps:
  - hold: {as: import, importing: image}
  - create: {claim: image}
  - plug: {volumes: image, wait: false}
  - await: {gate: import}
  - unplug: image
  - release: import
  - plug: image

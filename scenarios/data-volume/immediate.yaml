# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A DataVolume reaches the guest only when its import has succeeded.
bindings: [immediate]
volumes: {image: {kind: DataVolume, create: false}}
steps:
  - hold: {as: import, importing: image}
  - create: {claim: image}
  - plug: {volumes: image, wait: false}
  - await: {gate: import}
  - observe: 3s
  - release: import
  - await: {volume: image, phase: Ready}
  - unplug: image

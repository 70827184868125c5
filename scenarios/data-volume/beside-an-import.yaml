# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Disks come and go while the import of another is held.
modes: [block]
bindings: [wffc, immediate]
volumes: {a: {}, b: {}, image: {kind: DataVolume, create: false}}
steps:
  - plug: a
  - hold: {as: import, importing: image}
  - create: {claim: image}
  - plug: {volumes: image, wait: false}
  - await: {gate: import}
  - plug: b
  - unplug: a
  - release: import
  - await: {volume: image, phase: Ready}

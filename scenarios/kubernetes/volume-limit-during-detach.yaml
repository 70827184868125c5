# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A full node is not given another volume while its old ones are still being detached.
source: https://github.com/kubernetes/kubernetes/issues/126502
modes: [block]
bindings: [immediate]
timeout: 60s
volumes: {d: {count: limit}, extra: {}}
steps:
  - pod: {name: old, volumes: d}
  - hold: {as: detach, csi: ControllerUnpublishVolume}
  - delete: {pod: old}
  - await: {gate: detach}
  - pod: {name: new, volumes: extra, wait: false}
  - observe: 4s
  - release: detach
  - await: {pod: new, phase: Running}

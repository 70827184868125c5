# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A kubelet that starts while the node plugin is down has the driver again once that is back.
modes: [block]
bindings: [immediate]
volumes: {a: {}}
steps:
  - await: {vm: vm, phase: Running}
  - crash: csi-node
  - restart: kubelet
  # kubelet tries to register the driver within a second, and is refused.
  - observe: 3s
  - restart: csi-node
  - plug: a

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A plugged disk grows although kubelet dies between the node's expansion and its record of it.
source: https://github.com/kubernetes/kubernetes/issues/131402
modes: [block]
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: a
  - crash: {component: kubelet, as: crash, after: {csi: NodeExpandVolume}}
  - resize: {volume: a, size: 48Mi, wait: false}
  - await: {gate: crash}
  - restart: kubelet

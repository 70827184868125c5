# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A kubelet that boots unpublishes the volume of a pod that was deleted by force while its node had no power.
source: https://github.com/kubernetes/kubernetes/issues/105536
tags: [kubernetes]
nodes: 2
modes: [filesystem]
volumes: {a: {}}
steps:
  - pod: {name: old, volumes: a, node: 2}
  - crash: {component: node, node: 2}
  - delete: {pod: old, force: true}
  - restart: {component: node, node: 2}
  - await: {call: {csi: NodeUnpublishVolume, node: 2}, within: 15s}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that is detached from a node which never unmounted it has every synced write on the next node.
source: https://github.com/longhorn/longhorn/issues/10689
tags: [multi-node]
nodes: 2
requires: [attach]
volumes: {a: {}}
steps:
  - pod: {name: old, volumes: a, node: 2}
  - hold: {as: unpublish, csi: NodeUnpublishVolume, node: 2}
  - delete: {pod: old, force: true}
  # kubelet calls it once the guest has ended, so the driver need not fence a writer.
  - await: {gate: unpublish}
  - patch:
      object: node/2
      merge: {spec: {taints: [{key: node.kubernetes.io/out-of-service, effect: NoSchedule}]}}
  - pod: {name: new, volumes: a}
allow:
  - invariant: converges
    kind: not-running
    pod: new
    until: steps
    reason: A driver may refuse to detach a disk that a live node has mounted, and Kubernetes before 1.26 does not ask it to.

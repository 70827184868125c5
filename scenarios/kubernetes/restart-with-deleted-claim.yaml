# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A kubelet that restarts keeps the volume of a running pod whose claim is being deleted.
source: https://github.com/kubernetes/kubernetes/pull/130335
tags: [kubernetes]
# Only an attachment keeps Kubernetes from deleting the volume before it is unstaged.
requires: [attach]
modes: [filesystem]
volumes: {a: {}, b: {}}
steps:
  - pod: {name: user, volumes: a}
  - delete: {claim: a}
  - restart: kubelet
  # kubelet mounts nothing new until it has gone through what it found on disk.
  - pod: {name: witness, volumes: b}

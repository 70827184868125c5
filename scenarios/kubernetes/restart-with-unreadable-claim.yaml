# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A kubelet that restarts keeps the volume of a running pod whose claim it cannot read.
source: https://github.com/kubernetes/kubernetes/issues/120150
tags: [kubernetes]
modes: [filesystem]
volumes: {a: {}}
steps:
  - pod: {name: user, volumes: a}
  - crash: kubelet
  - fail: {as: denied, api: get, resource: persistentvolumeclaims, from: kubelet, code: 403}
  - restart: kubelet
  # By its second attempt, kubelet has acted on the first.
  - await: {gate: denied, hits: 2}
  - release: denied
knownFailures:
  - {invariant: stays-attached, kind: [unpublished-in-use, unstaged-in-use], volume: a, url: &bug "https://github.com/kubernetes/kubernetes/issues/120150"}
  # A driver that does not stage takes the disk away with that unpublish, and the pod never gets it back.
  - {invariant: data-intact, kind: io-error, volume: a, pod: user, url: *bug}
  - {invariant: converges, kind: disk-not-working, volume: a, pod: user, until: rest, url: *bug}

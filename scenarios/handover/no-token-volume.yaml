# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk is plugged where pods get no service account token.
source: https://github.com/kubevirt/kubevirt/issues/18801
modes: [block]
bindings: [immediate]
vms:
  vm: {autostart: false}
volumes: {a: {}}
steps:
  - patch: {object: serviceaccount/default, merge: {automountServiceAccountToken: false}}
  - start: vm
  - plug: a
knownFailures:
  - {invariant: bounded-churn, kind: [too-many-pods, pod-at-rest], subject: kubevirt, url: &bug "https://github.com/kubevirt/kubevirt/issues/18801"}
  - {invariant: converges, kind: [no-status, disk-not-ready, disk-not-working, no-rest], subject: kubevirt, url: *bug}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A provisioner whose view of the claims lags does not make a deleted volume again.
source: https://github.com/kubernetes-csi/external-provisioner/issues/1469
modes: [block]
bindings: [immediate]
volumes: {a: {create: false}}
steps:
  - hold: {as: create, csi: CreateVolume, reply: true, times: 1}
  - create: {claim: a}
  - await: {gate: create}
  - hold: {as: view, api: watch, resource: persistentvolumeclaims, from: provisioner}
  - release: create
  - await: {object: claim/a, path: /status/phase, equals: Bound}
  - delete: {claim: a}
  - await: {volume: a, deleted: true}
  - release: view

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A provisioner that dies with the answer to a create, and to a delete, makes one volume and leaves none.
tags: [crash-recovery]
modes: [block]
bindings: [immediate]
volumes: {a: {create: false}}
steps:
  - crash: {component: provisioner, as: create, after: {csi: CreateVolume}}
  - create: {claim: a}
  - await: {gate: create}
  - restart: provisioner
  - pod: {name: user, volumes: a}
  - delete: {pod: user}
  - crash: {component: provisioner, as: delete, after: {csi: DeleteVolume}}
  - delete: {claim: a, wait: false}
  - await: {gate: delete}
  - restart: provisioner
  - await: {volume: a, deleted: true}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A pod starts on a volume whose PV has its new size, while the resizer has not yet told the claim.
source: https://github.com/kubernetes/kubernetes/pull/123055
tags: [kubernetes]
modes: [block]
bindings: [immediate]
volumes: {a: {}}
steps:
  - hold: {as: between, api: patch, resource: persistentvolumes, from: resizer, reply: true}
  - resize: {volume: a, size: 48Mi, wait: false}
  - await: {gate: between}
  - pod: {name: writer, volumes: a, within: 15s}
  - release: between

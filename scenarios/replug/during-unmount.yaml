# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that is wanted again between its unmount and the report of it comes back.
source: https://github.com/kubernetes/kubernetes/pull/71074
tags: [founding]
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: a
  - hold: {as: unmounted, api: update, resource: virtualmachineinstances/status, from: mounter}
  - unplug: {volumes: a, wait: false}
  - await: {gate: unmounted}
  - plug: {volumes: a, wait: false}
  - release: unmounted

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Two pods on a node share a single-node volume, and the second keeps it when the first goes.
source: https://github.com/kubevirt/kubevirt/pull/18862
tags: [handover]
volumes: {a: {}}
steps:
  - pod: {name: first, volumes: a}
  - pod: {name: second, volumes: a}
  - delete: {pod: first}

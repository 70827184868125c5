# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Two PVs for one disk share its staging path.
source: https://github.com/kubernetes/kubernetes/pull/107065
tags: [kubernetes]
requires: [stage]
modes: [filesystem]
volumes: {a: {}, b: {sameDiskAs: a}}
steps:
  - pod: {name: first, volumes: a}
  - pod: {name: second, volumes: b}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: The second pod on a disk takes its own mount with it, and leaves the first pod's.
source: https://github.com/kubernetes/kubernetes/pull/61549
tags: [kubernetes, founding]
modes: [filesystem]
volumes: {a: {}, b: {sameDiskAs: a}}
steps:
  - pod: {name: first, volumes: a}
  - pod: {name: second, volumes: b}
  - delete: {pod: second}

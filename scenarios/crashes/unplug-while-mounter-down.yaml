# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk removed while the mounter is down leaves the launcher once it is back.
source: https://github.com/kubernetes/kubernetes/pull/39732
tags: [founding]
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: a
  - crash: mounter
  - unplug: {volumes: a, wait: false}
  - restart: mounter

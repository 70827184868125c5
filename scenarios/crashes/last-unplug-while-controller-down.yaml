# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A controller that comes back to a VM with no disks left removes the pod that held them.
source: https://github.com/kubernetes/kubernetes/pull/39732
tags: [founding]
modes: [block]
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: a
  - crash: controller
  - unplug: {volumes: a, wait: false}
  - await: {volume: a, phase: UnMountedFromPod}
  - restart: controller

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: As many disks as the driver says fit on a node all work, and one more comes once there is room.
tags: [basic]
# Otherwise each claim would need a trigger pod.
bindings: [immediate]
timeout: 3m
volumes: {d: {count: limit}, extra: {}}
steps:
  - plug: d
  - await: {object: claim/extra, path: /status/phase, equals: Bound}
  # Not for this VM: a handover that swaps two disks needs room for both.
  - pod: {name: late, volumes: extra, wait: false}
  - await: {object: pod/late, path: /status/conditions/0/reason, equals: Unschedulable}
  # Before 1.32 the scheduler would not wait for the detach.
  - delete: {pod: late}
  - unplug: d-1
  - await: {volume: d-1, detached: true}
  - pod: {name: later, volumes: extra}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that is already gone from the launcher is unplugged without a failure.
source: https://github.com/kubevirt/kubevirt/pull/10275
tags: [founding]
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: a
  # A running mounter would put the disk back.
  - crash: mounter
  - damage: {as: gone, volume: a, target: removed}
  - unplug: {volumes: a, wait: false}
  - restart: mounter
  - await: {volume: a, detached: true}

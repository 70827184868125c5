# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A plugged disk grows twice under its guest, and keeps its size and its data when it is plugged again.
tags: [expansion]
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: a
  - resize: {volume: a, size: 32Mi}
  - resize: {volume: a, size: 64Mi}
  - unplug: a
  - await: {volume: a, detached: true}
  - plug: a

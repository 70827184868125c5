# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Block and filesystem disks, bound early and late, share one VM.
tags: [smoke, basic]
modes: [block]
volumes:
  raw: {}
  image: {mode: filesystem, binding: immediate}
  plain: {mode: filesystem, binding: unset}
steps:
  - plug: [raw, image]
  - plug: plain
  - unplug: image

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that is taken from a node whose guest still writes has every write that was acknowledged before its detach.
tags: [node-loss]
nodes: 2
modes: [block]
volumes: {a: {}}
steps:
  - pod: {name: old, volumes: a, node: 2}
  - partition: {as: cut, node: 2}
  - outOfService: {as: fenced, node: 2}
  - delete: {pod: old, force: true}
  - await: {object: attachment/a, path: /metadata, exists: false}
  - pod: {name: new, volumes: a}
  # Long enough for the old guest to show whether it can still write.
  - observe: 2s
  - release: cut
  - release: fenced
allow:
  - invariant: converges
    kind: unmet-condition
    until: steps
    reason: A driver that cannot fence may refuse to detach a disk that a live node has open.

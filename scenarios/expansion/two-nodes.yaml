# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that pods on two nodes share grows on both.
tags: [expansion]
nodes: 2
modes: [block]
volumes: {a: {accessMode: ReadWriteMany}}
steps:
  - pod: {name: one, volumes: a}
  - pod: {name: two, volumes: a, node: 2}
  - resize: {volume: a, size: 48Mi}

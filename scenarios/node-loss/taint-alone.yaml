# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: The out-of-service taint is enough to move a disk off a dead node, since Kubernetes then deletes the node's pods itself.
nodes: 2
modes: [block]
volumes: {a: {}}
steps:
  - pod: {name: old, volumes: a, node: 2}
  - crash: {component: node, node: 2}
  - outOfService: {as: fenced, node: 2}
  - pod: {name: new, volumes: a}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk stays attached to a dead node whose pod is deleted by force, until the node is back and has cleaned up.
source: https://github.com/kubernetes/kubernetes/issues/65392
nodes: 2
modes: [block]
requires: [attach]
volumes: {a: {}}
steps:
  - pod: {name: old, volumes: a, node: 2}
  - crash: {component: node, node: 2}
  - delete: {pod: old, force: true}
  - pod: {name: new, volumes: a, wait: false}
  - await: {event: FailedAttachVolume}
  - restart: {component: node, node: 2}
  - await: {pod: new, phase: Running}

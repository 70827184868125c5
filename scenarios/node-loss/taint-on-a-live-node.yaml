# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk leaves a node that is out of service with no unstage, as Kubernetes promises, although the node is Ready.
source: https://github.com/longhorn/longhorn/issues/10689
nodes: 2
modes: [block]
volumes: {a: {}}
steps:
  - pod: {name: old, volumes: a, node: 2}
  - crash: {component: kubelet, node: 2}
  - delete: {pod: old, force: true}
  - outOfService: {as: fenced, node: 2}
  - pod: {name: new, volumes: a}
  - restart: {component: kubelet, node: 2}
  - release: fenced

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that comes back after another has taken its place is still itself, with its data.
source: https://github.com/kubernetes-sigs/aws-ebs-csi-driver/issues/1224
tags: [basic]
volumes: {a: {}, b: {}}
steps:
  - plug: a
  - unplug: a
  - await: {volume: a, detached: true}
  - plug: b
  - plug: a

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A ReadWriteMany claim has no error left once it has grown, whether or not its driver expands on the node.
source: https://github.com/kubernetes/kubernetes/issues/131381
tags: [kubernetes]
modes: [block]
volumes: {a: {accessMode: ReadWriteMany}}
steps:
  - pod: {name: writer, volumes: a}
  - resize: {volume: a, size: 48Mi}
  # That has kubelet look at the volume, which it would otherwise do only after a minute.
  - patch: {object: pod/writer, merge: {metadata: {annotations: {look: again}}}}
  - observe: 2s
  - expect: {object: claim/a, path: /status/conditions/0, exists: false}

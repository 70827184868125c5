# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A stage that times out after its pod has gone is undone before the detach.
source: https://github.com/kubernetes/kubernetes/pull/82492
tags: [kubernetes]
modes: [filesystem]
volumes: {a: {}, b: {}}
steps:
  - hold: {as: stage, csi: NodeStageVolume, volume: a, reply: true}
  - pod: {name: user, volumes: [a, b], wait: false}
  - await: {gate: stage}
  - await: {call: {csi: NodePublishVolume, volume: b}}
  - delete: {pod: user, force: true}
  # The other volume shows when kubelet has given the pod up. Until then it would retry the stage.
  - await: {call: {csi: NodeUnstageVolume, volume: b}}
  # It looks for deleted pods every two seconds, and may drop this volume one look later than the other.
  - observe: 2500ms
  - release: {gate: stage, answer: DeadlineExceeded}
  - await: {object: attachment/a, path: /metadata, exists: false}

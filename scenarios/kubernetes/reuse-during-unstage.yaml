# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A volume that is wanted again while it is being unstaged comes back.
source: https://github.com/kubernetes/kubernetes/pull/71074
tags: [kubernetes, founding]
volumes: {a: {}, b: {}}
steps:
  - pod: {name: first, volumes: a}
  - hold: {as: unstage, csi: NodeUnstageVolume, volume: a}
  - delete: {pod: first, wait: false}
  - await: {gate: unstage}
  - pod: {name: second, volumes: [a, b], wait: false}
  # The other volume shows when kubelet has taken the new pod on.
  - await: {call: {csi: NodeStageVolume, volume: b}}
  - release: unstage
  - await: {pod: second, phase: Running}

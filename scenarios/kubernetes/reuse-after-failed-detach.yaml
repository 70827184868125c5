version: 1
description: A volume whose detach has failed is attached again for the next pod.
source: https://github.com/kubernetes/kubernetes/pull/120595
tags: [kubernetes]
modes: [filesystem]
volumes: {a: {}, b: {}}
steps:
  - pod: {name: first, volumes: a}
  - fail: {as: detach, csi: ControllerUnpublishVolume, volume: a, code: DeadlineExceeded}
  - delete: {pod: first}
  - await: {object: attachment/a, path: /status/detachError, exists: true}
  - pod: {name: second, volumes: [a, b], wait: false}
  # The other volume shows when the controller manager has seen the new pod.
  - await: {call: {csi: ControllerPublishVolume, volume: b}}
  - release: detach
  - await: {pod: second, phase: Running}

version: 1
description: A controller that dies in the middle of a handover finishes it when it is back.
modes: [block]
volumes: {a: {}, b: {}}
steps:
  - plug: a
  - plug: {volumes: b, wait: false}
  - await: {volume: b, phase: AttachedToNode}
  - restart: controller
  - await: {volume: b, phase: Ready}

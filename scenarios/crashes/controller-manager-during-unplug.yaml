# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A controller manager that dies in the middle of a removal detaches the disk when it is back.
modes: [block]
volumes: {a: {}, b: {}}
steps:
  - plug: [a, b]
  - unplug: {volumes: a, wait: false}
  - await: {volume: a, phase: Detaching}
  - restart: controller-manager
  - await: {volume: a, detached: true}

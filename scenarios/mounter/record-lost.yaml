# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A mounter that has lost its record still takes a removed disk out of the launcher.
modes: [block]
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: a
  - crash: mounter
  - damage: {as: lost, volume: a, target: unrecorded}
  - unplug: {volumes: a, wait: false}
  - restart: mounter
  - await: {volume: a, detached: true}

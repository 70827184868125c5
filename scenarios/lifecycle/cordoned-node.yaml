# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VM on a node that is being drained can still get and lose disks.
modes: [block]
bindings: [immediate]
volumes: {a: {}, b: {}}
steps:
  - plug: a
  - patch: {object: node/1, merge: {spec: {unschedulable: true}}}
  - plug: b
  - unplug: a
  - await: {volume: a, detached: true}

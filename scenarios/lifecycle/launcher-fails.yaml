# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VM whose launcher has ended gives its disks up without being deleted.
modes: [block]
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: a
  - patch: {object: launcherPod/vm, merge: {spec: {activeDeadlineSeconds: 1}}}
  - await: {volume: a, detached: true}
  - stop: vm

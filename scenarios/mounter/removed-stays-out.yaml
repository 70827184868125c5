# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A removed disk is not mounted again, although its attachment pod still offers it.
source: https://github.com/kubevirt/kubevirt/pull/18044
modes: [block]
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: a
  - unplug: a

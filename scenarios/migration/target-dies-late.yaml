# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A guest that is paused for the end of the copy goes on at the source when the target's launcher dies.
nodes: 2
modes: [block]
bindings: [immediate]
volumes:
  a: {accessMode: ReadWriteMany}
steps:
  - plug: a
  - hold: {as: copy, transfer: vm}
  - migrate: {vm: vm, as: move, wait: false}
  - await: {gate: copy}
  - await: {migration: move, phase: Running}
  - crash: {component: mounter, node: 2}
  - release: copy
  - await: {call: {api: update, resource: configmaps, from: mounter}}
  - delete: {launcherPod: vm, node: 2, wait: false}
  - await: {migration: move, phase: Failed}
  - restart: {component: mounter, node: 2}
  - expect: {vm: vm, node: 1}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A migration that is aborted in the phase TargetReady leaves the guest on the source, and nothing on the target.
nodes: 2
modes: [block]
bindings: [immediate]
volumes:
  a: {accessMode: ReadWriteMany}
steps:
  - plug: a
  - hold: {as: target, api: update, resource: virtualmachineinstances/status, from: mounter, node: 2}
  - migrate: {vm: vm, as: move, wait: false}
  - await: {gate: target}
  - await: {migration: move, phase: PreparingTarget}
  - hold: {as: source, api: update, resource: virtualmachineinstances/status, from: mounter, node: 1}
  - release: target
  - await: {gate: source}
  - await: {migration: move, phase: TargetReady}
  # Otherwise the target could take over before the abort has been seen.
  - crash: {component: mounter, node: 2}
  - delete: {migration: move, wait: false}
  - release: source
  - await: {migration: move, phase: Failed}
  - restart: {component: mounter, node: 2}
  - expect: {vm: vm, node: 1}

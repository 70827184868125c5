# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A migration whose target attachment pod is deleted in the phase Scheduling comes to an end.
nodes: 2
modes: [block]
bindings: [immediate]
volumes:
  a: {accessMode: ReadWriteMany}
steps:
  - plug: a
  - hold: {as: launcher, scheduling: launcher-pod}
  - migrate: {vm: vm, as: move, wait: false}
  - await: {gate: launcher}
  - hold: {as: scheduling, api: update, resource: virtualmachineinstancemigrations/status, from: controller, reply: true}
  - release: launcher
  - await: {gate: scheduling}
  - await: {call: {csi: NodePublishVolume, volume: a, node: 2}}
  - delete: {attachmentPod: vm, node: 2}
  - release: scheduling
knownFailures:
  - {invariant: converges, kind: not-migrated, until: rest, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/pull/17783"}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A mounter that looks for a disk in an attachment pod that has gone reports no failure.
source: https://github.com/kubevirt/kubevirt/pull/10275
tags: [founding]
modes: [filesystem]
bindings: [immediate]
vms:
  vm: {autostart: false}
volumes: {a: {}}
steps:
  - start: vm
  - hold: {as: mounted, api: update, resource: virtualmachineinstances/status, from: mounter, times: 1}
  - plug: {volumes: a, wait: false}
  - await: {gate: mounted}
  - hold: {as: stale, api: watch, resource: virtualmachineinstances, from: mounter}
  - hold: {as: gone, csi: NodeUnpublishVolume, volume: a, reply: true}
  - delete: {attachmentPod: vm}
  - await: {gate: gone}
  - await: {gate: stale}
  # The first report now conflicts. The next one shows that the mounter has looked again.
  - hold: {as: looked, api: update, resource: virtualmachineinstances/status, from: mounter}
  - release: mounted
  - await: {gate: looked}
  - release: gone
  - release: stale
  - release: looked
  - await: {volume: a, phase: Ready}

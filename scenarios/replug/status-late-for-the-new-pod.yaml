# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that is added again beside its terminating pod comes back, even if its status cannot be written while the new pod starts.
source: https://github.com/kubevirt/kubevirt/pull/16159
modes: [block]
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: a
  - hold: {as: lingers, terminating: attachment-pod}
  - unplug: {volumes: a, wait: false}
  - await: {gate: lingers}
  - await: {volume: a, phase: Detaching}
  - hold: {as: successor, csi: NodePublishVolume, volume: a}
  - plug: {volumes: a, wait: false}
  # The one chance to take the entry out of Detaching. Which phase follows is the controller's choice.
  - observe: 3s
  - fail: {as: conflict, api: update, resource: virtualmachineinstances/status, from: controller, code: 409}
  - release: lingers
  - await: {gate: successor}
  - release: successor
  - await: {gate: conflict}
  - release: conflict
  - await: {volume: a, phase: Ready}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: An attacher whose view of the VolumeAttachments lags does not take a disk from the pod that has it again.
source: https://github.com/kubernetes-csi/external-attacher/issues/587
modes: [block]
volumes: {a: {}}
steps:
  - pod: {name: first, volumes: a}
  - hold: {as: detach, csi: ControllerUnpublishVolume, reply: true, times: 1}
  - delete: {pod: first}
  - await: {gate: detach}
  - hold: {as: view, api: watch, resource: volumeattachments, from: attacher}
  - release: detach
  - await: {gate: view}
  - pod: {name: second, volumes: a, wait: false}
  - await: {object: attachment/a, path: /status/attached, equals: false}
  - release: view
  - await: {pod: second, phase: Running}

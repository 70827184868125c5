# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk stays in the guest, with its data, when its attachment pod is deleted.
source: https://github.com/kubevirt/kubevirt/pull/10165
volumes: {a: {}}
steps:
  - plug: a
  - delete: {attachmentPod: vm}

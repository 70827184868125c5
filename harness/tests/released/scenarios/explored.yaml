version: 1
description: Scenario 1 of seed 5 breaks no invariant.
modes: [block]
vms: {vm: {persistentState: {binding: wffc}}}
volumes: {a: {binding: wffc}}
steps:
  - patch: {object: serviceaccount/default, merge: {automountServiceAccountToken: false}}
  - plug: a
  - delete: {attachmentPod: vm}
  - unplug: a

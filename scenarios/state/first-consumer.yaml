# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A VM starts although its state claim binds only once the launcher asks for it.
source: https://github.com/kubevirt/kubevirt/pull/11373
tags: [founding]
modes: [filesystem]
vms:
  vm: {autostart: false, persistentState: wffc}
steps:
  - start: vm

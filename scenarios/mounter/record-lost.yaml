# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A mounter that has lost its record still takes a removed disk out of the launcher.
modes: [block]
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: a
  - crash: mounter
  - damage: {as: lost, volume: a, target: unrecorded}
  - unplug: {volumes: a, wait: false}
  - restart: mounter
  - await: {volume: a, detached: true}
knownFailures:
  - {invariant: converges, kind: [not-removed, no-rest], subject: kubevirt, url: &bug "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-handler/hotplug-disk/mount.go#L651"}
  - {invariant: no-orphans, kind: [pod-left, status-entry-left, disk-left-in-launcher, device-rule-left, volume-attachment-left, node-status-left, attach-left, stage-left, publish-left, mount-left, loop-device-left], subject: kubevirt, url: *bug}

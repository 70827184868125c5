# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk removed while the mounter is down leaves the launcher once it is back.
source: https://github.com/kubernetes/kubernetes/pull/39732
tags: [founding]
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: a
  - crash: mounter
  - unplug: {volumes: a, wait: false}
  - restart: mounter
knownFailures:
  - {invariant: no-sync-failed, kind: [failure-event, out-of-sync], sometimes: true, subject: kubevirt, url: &bug "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-operator/resource/generate/components/daemonsets.go#L326"}
  - {invariant: no-orphans, kind: [volume-attachment-left, node-status-left, attach-left, stage-left, publish-left, mount-left, loop-device-left], sometimes: true, subject: kubevirt, url: *bug}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: An attachment pod that has failed is replaced.
modes: [block]
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: a
  - patch: {object: attachmentPod/vm, merge: {spec: {activeDeadlineSeconds: 1}}}
  - await: {event: DeadlineExceeded}
  # kubelet gives a pod's disks up only after it has reported the pod as Failed.
  - await: {call: {csi: NodeUnpublishVolume, volume: a}}
allow:
  - {invariant: stays-attached, kind: [no-holder, volume-attachment-deleted, detached-in-use, unstaged-in-use, unpublished-in-use], volume: a, until: recovery, reason: The scenario ends the only pod that holds the disk.}
  - {invariant: data-intact, kind: io-error, volume: a, until: recovery, reason: I/O fails for as long as no pod holds the disk.}
knownFailures:
  - {invariant: converges, kind: [disk-not-working, disk-not-ready], until: rest, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/vmi/volume-hotplug.go#L41"}

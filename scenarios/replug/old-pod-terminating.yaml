# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that is added again while its old attachment pod is terminating comes back.
source: https://github.com/kubevirt/kubevirt/pull/16159
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: a
  - hold: {as: lingers, terminating: attachment-pod}
  - unplug: {volumes: a, wait: false}
  - await: {gate: lingers}
  - await: {volume: a, phase: Detaching}
  - plug: a
  - release: lingers
knownFailures:
  - {invariant: converges, kind: [disk-not-ready, disk-not-working], until: rest, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/vmi/volume-hotplug.go#L41"}
  # virt-handler may have mounted the removed disk again, and then plugs it with no pod to hold it.
  - {invariant: stays-attached, kind: [no-holder, volume-attachment-deleted, detached-in-use, unstaged-in-use, unpublished-in-use], volume: a, sometimes: true, subject: kubevirt, url: &stale "https://github.com/kubevirt/kubevirt/pull/18044"}
  - {invariant: data-intact, kind: io-error, volume: a, sometimes: true, subject: kubevirt, url: *stale}
  - {invariant: phase-order, kind: [mounted-again, pod-gone-before-unmount, left-ready, illegal-phase], volume: a, sometimes: true, subject: kubevirt, url: *stale}

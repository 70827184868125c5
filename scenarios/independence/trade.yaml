# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Two VMs on two nodes each keep one disk and trade another.
nodes: 2
modes: [block]
bindings: [immediate]
vms: {one: {node: 1}, two: {node: 2}}
volumes: {own-1: {}, own-2: {}, a: {}, b: {}}
steps:
  - parallel:
      - plug: {volumes: [own-1, a], vm: one}
      - plug: {volumes: [own-2, b], vm: two}
  - unplug: {volumes: a, vm: one, wait: false}
  - unplug: {volumes: b, vm: two, wait: false}
  - parallel:
      - plug: {volumes: b, vm: one}
      - plug: {volumes: a, vm: two}
knownFailures:
  - {invariant: converges, kind: [disk-not-ready, not-removed], until: rest, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/vmi/volume-hotplug.go#L97"}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A block disk works again after the runtime has reset its launcher's device rules.
source: https://github.com/kubevirt/kubevirt/issues/14825
modes: [block]
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: a
  - damage: {as: reset, volume: a, target: forbidden}
knownFailures:
  - {invariant: converges, kind: [disk-not-working, no-rest], subject: kubevirt, sometimes: true, url: "https://github.com/kubevirt/kubevirt/issues/14825"}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A plugged disk grows after a second one has been plugged, so some pod still has it mounted.
source: https://github.com/harvester/harvester/pull/8469
modes: [filesystem]
bindings: [immediate]
volumes: {a: {}, b: {}}
steps:
  - plug: a
  - plug: b
  - resize: {volume: a, size: 48Mi}
knownFailures:
  - {invariant: converges, kind: not-expanded, subject: kubevirt, url: "https://github.com/harvester/harvester/pull/8469"}

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: The first disk becomes Ready while more are still being plugged.
source: https://github.com/kubevirt/kubevirt/issues/16937
modes: [block]
bindings: [immediate]
timeout: 90s
volumes: {d: {count: 24}}
steps:
  - await: {object: claim/d-24, path: /status/phase, equals: Bound}
  - plug: {volumes: d-1, wait: false, within: 10s}
  - plug: {volumes: d-2, wait: false}
  - observe: 500ms
  - plug: {volumes: d-3, wait: false}
  - observe: 500ms
  - plug: {volumes: d-4, wait: false}
  - observe: 500ms
  - plug: {volumes: d-5, wait: false}
  - observe: 500ms
  - plug: {volumes: d-6, wait: false}
  - observe: 500ms
  - plug: {volumes: d-7, wait: false}
  - observe: 500ms
  - plug: {volumes: d-8, wait: false}
  - observe: 500ms
  - plug: {volumes: d-9, wait: false}
  - observe: 500ms
  - plug: {volumes: d-10, wait: false}
  - observe: 500ms
  - plug: {volumes: d-11, wait: false}
  - observe: 500ms
  - plug: {volumes: d-12, wait: false}
  - observe: 500ms
  - plug: {volumes: d-13, wait: false}
  - observe: 500ms
  - plug: {volumes: d-14, wait: false}
  - observe: 500ms
  - plug: {volumes: d-15, wait: false}
  - observe: 500ms
  - plug: {volumes: d-16, wait: false}
  - observe: 500ms
  - plug: {volumes: d-17, wait: false}
  - observe: 500ms
  - plug: {volumes: d-18, wait: false}
  - observe: 500ms
  - plug: {volumes: d-19, wait: false}
  - observe: 500ms
  - plug: {volumes: d-20, wait: false}
  - observe: 500ms
  - plug: {volumes: d-21, wait: false}
  - observe: 500ms
  - plug: {volumes: d-22, wait: false}
  - observe: 500ms
  - plug: {volumes: d-23, wait: false}
  - observe: 500ms
  - plug: {volumes: d-24, wait: false}
  - observe: 500ms
knownFailures:
  - {invariant: converges, kind: disk-not-ready, volume: d-1, until: steps, sometimes: true, subject: kubevirt, url: "https://github.com/kubevirt/kubevirt/issues/16937"}

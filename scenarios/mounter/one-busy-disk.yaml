# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that cannot be unmounted does not keep another in the launcher.
source: https://github.com/kubevirt/kubevirt/pull/16742
bindings: [immediate]
volumes: {a: {}, b: {}}
steps:
  - plug: [a, b]
  - damage: {as: busy, volume: a, target: busy}
  - unplug: {volumes: [a, b], wait: false}
  - await: {event: VolumeUnMountedFromPod}
  - release: busy
  - await: {volume: a, detached: true}

version: 1
description: A mounter that dies in the middle of a change finishes it when it is back.
volumes: {a: {}, b: {}}
steps:
  - plug: a
  - plug: {volumes: b, wait: false}
  - await: {volume: b, phase: MountedToPod}
  - crash: mounter
  - unplug: {volumes: a, wait: false}
  - restart: mounter
  - await: {volume: a, detached: true}

version: 1
description: A launcher has a device rule for a disk that is plugged.
modes: [block]
bindings: [immediate]
volumes: {a: {}}
steps:
  - plug: a

# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A driver that is killed in the middle of a read-only publish does not leave the disk writable.
tags: [crash-recovery]
# A driver that does not stage may format a new volume at its publish, and cannot do that read-only.
requires: [stage]
modes: [filesystem]
# The first call shows how long one takes. The gate may miss the next two, and cannot miss the fourth.
volumes: {d: {count: 4, readOnly: true}}
steps:
  - crash: {component: csi-node, as: publish, during: {csi: NodePublishVolume, nth: 2}}
  - pod: {name: p, volumes: d, wait: false}
  - await: {gate: publish}
  - restart: csi-node
  - await: {pod: p, phase: Running}

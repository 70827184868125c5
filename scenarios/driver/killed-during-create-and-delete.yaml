# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A driver that is killed in the middle of a create, and of a delete, finishes each when it is back.
tags: [crash-recovery]
# The first call shows how long one takes. The gate may miss the next two, and cannot miss the fourth.
volumes: {d: {count: 4}}
steps:
  - crash: {component: csi-controller, as: create, during: {csi: CreateVolume, nth: 2}}
  - pod: {name: p, volumes: d, wait: false}
  - await: {gate: create}
  - restart: csi-controller
  - await: {pod: p, phase: Running}
  - delete: {pod: p}
  - crash: {component: csi-controller, as: delete, during: {csi: DeleteVolume, nth: 2}}
  - delete: {claim: d-1}
  - delete: {claim: d-2}
  - delete: {claim: d-3}
  - delete: {claim: d-4}
  - await: {gate: delete}
  - restart: csi-controller

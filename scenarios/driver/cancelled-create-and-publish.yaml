# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Creates, publishes, unpublishes and deletes that are cancelled while the driver works are repeated, and the data stays.
tags: [lost-replies]
# The first call shows how long one takes. The gate may miss the next two, and cannot miss the fourth.
volumes: {d: {count: 4}}
steps:
  - lose: {as: create, csi: CreateVolume, nth: 2, cancel: true}
  - lose: {as: publish, csi: NodePublishVolume, nth: 2, cancel: true}
  - lose: {as: unpublish, csi: NodeUnpublishVolume, nth: 2, cancel: true}
  - lose: {as: delete, csi: DeleteVolume, nth: 2, cancel: true}
  - pod: {name: first, volumes: d}
  - delete: {pod: first}
  - await: {volume: d-1, detached: true}
  - await: {volume: d-2, detached: true}
  - await: {volume: d-3, detached: true}
  - await: {volume: d-4, detached: true}
  - pod: {name: second, volumes: d}
  - delete: {pod: second}
  - delete: {claim: d-1}
  - delete: {claim: d-2}
  - delete: {claim: d-3}
  - delete: {claim: d-4}
  - await: {gate: delete}

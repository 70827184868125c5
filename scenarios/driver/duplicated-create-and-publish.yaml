# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Creates, publishes, unpublishes and deletes that reach the driver twice at once have the effect of one, and the data stays.
tags: [lost-replies]
volumes: {a: {}}
steps:
  # Once each, since a driver may abort one of the two calls, and the caller may get that answer.
  - duplicate: {as: create, csi: CreateVolume, times: 1}
  - duplicate: {as: publish, csi: NodePublishVolume, times: 1}
  - duplicate: {as: delete, csi: DeleteVolume, times: 1}
  - pod: {name: first, volumes: a}
  - delete: {pod: first}
  - await: {volume: a, detached: true}
  - pod: {name: second, volumes: a}
  # Not for the first pod, where it would make up for a call that had its effect twice.
  - duplicate: {as: unpublish, csi: NodeUnpublishVolume, times: 1}
  - delete: {pod: second}
  - await: {volume: a, detached: true}
  - pod: {name: third, volumes: a}
  - delete: {pod: third}
  - delete: {claim: a}
  - await: {gate: delete}

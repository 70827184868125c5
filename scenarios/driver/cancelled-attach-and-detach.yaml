# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: Attaches and detaches that are cancelled while the driver works are repeated, and the data stays.
tags: [lost-replies]
# The first call shows how long one takes. The gate may miss the next two, and cannot miss the fourth.
volumes: {d: {count: 4}}
steps:
  - lose: {as: attach, csi: ControllerPublishVolume, nth: 2, cancel: true}
  - lose: {as: detach, csi: ControllerUnpublishVolume, nth: 2, cancel: true}
  - pod: {name: first, volumes: d}
  - delete: {pod: first}
  - await: {volume: d-1, detached: true}
  - await: {volume: d-2, detached: true}
  - await: {volume: d-3, detached: true}
  - await: {volume: d-4, detached: true}
  - pod: {name: second, volumes: d}

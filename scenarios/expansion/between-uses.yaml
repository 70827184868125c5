# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk that is full of data grows while nobody uses it, and the next pod finds the data and the room.
tags: [expansion]
volumes: {a: {}}
steps:
  - pod: {name: before, volumes: a, fill: true}
  - delete: {pod: before}
  - await: {volume: a, detached: true}
  - resize: {volume: a, size: 48Mi}
  - pod: {name: after, volumes: a}

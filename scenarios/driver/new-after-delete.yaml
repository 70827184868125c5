# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A volume that is made after another was deleted has none of its data, and a third does not suffer.
tags: [basic]
volumes: {old: {}, new: {create: false}, other: {}}
steps:
  - pod: {name: beside, volumes: other}
  - pod: {name: first, volumes: old, fill: true}
  - delete: {pod: first}
  - await: {volume: old, detached: true}
  - delete: {claim: old}
  - await: {object: pv/old, path: /metadata, exists: false}
  - create: {claim: new}
  - pod: {name: second, volumes: new, fill: true}
